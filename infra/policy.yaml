# What jobs may do. A job gets only what both this file and its token allow.
# `execfleet check` tries jobs against it, and SIGHUP makes a worker read it again.

# The programs that an argv job may start, and the capabilities that its token then needs.
# `shell` and `python` jobs need ShellExecute and PythonExec instead, and can start any program.
commands:
  - { name: echo, capabilities: [] }
  - { name: cat, capabilities: [ShellRead] }
  - { name: grep, capabilities: [ShellRead] }
  - { name: ls, capabilities: [ShellRead] }
  # - { name: "*", capabilities: [ShellExecute] }
# The hosts that a job with HttpGet or HttpPost can reach, such as api.example.com or "*.example.org:8443".
# An entry such as { host: api.example.com, methods: [GET], paths: [/v1/items] } allows only those requests.
hosts: []

# The worker opens jobs' TLS connections, so that HttpGet allows only GET there too. A list of hosts opens only theirs.
inspect_tls: true

# The host's directories that a token may be granted, such as { path: /srv/data, mode: r }.
mounts: []

# The images that jobs may run in, such as debian: { source: "docker://debian:12", root: true }.
images: {}

# How `grade` compiles and runs each language. Twelve are built in, and a worker offers those that it has and that
# `commands` allows. C++, for one, needs g++ and /workspace/main there.
# languages:
#   lua: { source: main.lua, run: [lua, main.lua] }
#   php: { enabled: false }

# Values that a token may be granted by name, such as deploy: { file: /etc/execfleet/deploy.secret }.
# With inject: { host: api.example.com, header: Authorization, prefix: "Bearer " }, a job can use one but never has it.
secrets: {}

# What a job gets unless it asks, and the most that it may ask for.
defaults: { timeoutMs: 30s, memoryBytes: 256m, cpus: 1, processes: 64 }
ceilings: { timeoutMs: 5m, memoryBytes: 1g, cpus: 2, processes: 1024, openFiles: 4096 }

# Give every worker the same bounds. Redis needs about twice max_bytes of memory.
queue:
  max_waiting: 10000
  max_waiting_per_subject: 100
  max_bytes: 256m
  retention: 24h

# Files that last across a subject's jobs. With max_per_subject at 0, there are none.
workspaces:
  max_per_subject: 10
  quota: 1g
  idle_expiry: 7d
  # With a blob store, a workspace can outlive its node:
  # snapshot_when_idle: 1m
  # restore_lost: true
# What each subject may keep in the blob store, and how long a blob lasts after it was last used.
# blobs:
#   quota: 10g
#   expiry: 1d

# The guard refuses shell scripts that plainly destroy or escalate, such as `rm -r`, `mkfs` and `sudo`.
# The profile `strict` also refuses $(...), ${...}, here-documents, `git push` and more.
tools:
  exec:
    enable_deny_patterns: true
    profile: destructive
