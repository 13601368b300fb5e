# Narrow this to your store's addresses, and change the port if it has another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3
spec:
  podSelector:
    matchExpressions: [{ key: app.kubernetes.io/component, operator: In, values: [worker, gateway, notary] }]
  policyTypes: [Egress]
  egress: [{ ports: [{ port: 443 }] }]
