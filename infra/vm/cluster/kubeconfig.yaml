apiVersion: v1
kind: Config
clusters: [{ name: guest, cluster: { server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true } }]
users: [{ name: admin, user: { token: guest } }]
contexts: [{ name: guest, context: { cluster: guest, user: admin } }]
current-context: guest
