# docker compose up --detach --scale worker=3
# The first start makes keys and random passwords, and each service sees only its own. docs/operate/deployment.md has more.
name: execfleet

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *confined
  build: .
  restart: unless-stopped
  # Longer than the 30 s that running jobs get.
  stop_grace_period: 45s
  depends_on:
    redis: { condition: service_healthy }

x-serving: &serving
  EXECFLEET_HOST: 0.0.0.0
  EXECFLEET_ALLOW_PLAIN_HTTP: "true"

services:
  # Holds the key that issues tokens: docker compose run --rm setup token issue --sub NAME
  setup:
    <<: *confined
    build: .
    command: [init, --redis-url, "redis://redis"]
    environment: { EXECFLEET_DIR: /fleet }
    networks: [queue]
    volumes:
      - issuer:/fleet
      - worker:/fleet/worker
      - gateway:/fleet/gateway
      - notary:/fleet/notary
      - redis-users:/fleet/redis
      - blobs:/fleet/blobs

  redis:
    <<: *confined
    image: redis:7.2
    user: redis
    command:
      [
        --aclfile,
        /users/users.acl,
        --appendonly,
        "yes",
        --appendfsync,
        always,
        --save,
        "",
        --maxmemory,
        1gb,
        --maxmemory-policy,
        noeviction,
      ]
    restart: unless-stopped
    depends_on:
      setup: { condition: service_completed_successfully }
    healthcheck:
      test: redis-cli ping 2>&1 | grep -q NOAUTH
      interval: 5s
    networks: [queue]
    volumes: ["redis-data:/data", "redis-users:/users:ro"]

  notary:
    <<: *service
    command: [notary]
    environment: { <<: *serving, EXECFLEET_DIR: /fleet/notary, EXECFLEET_ARCHIVE_STORE: /fleet/blobs }
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8004/ready"]
    networks: [queue]
    volumes: ["notary:/fleet/notary", "blobs:/fleet/blobs"]

  gateway:
    <<: *service
    command: [gateway]
    environment:
      <<: *serving
      EXECFLEET_DIR: /fleet/gateway
      EXECFLEET_POLICY: /etc/execfleet/policy.yaml
      EXECFLEET_NOTARY_URL: http://notary:8004
      # Add the name of any proxy in front of it.
      EXECFLEET_ALLOWED_HOSTS: gateway
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8003/ready"]
    # To serve other hosts, put a proxy with TLS in front.
    ports: ["127.0.0.1:8003:8003"]
    networks: [queue, outside]
    volumes:
      - gateway:/fleet/gateway:ro
      - blobs:/fleet/blobs
      - ${POLICY_FILE:-./infra/policy.yaml}:/etc/execfleet/policy.yaml:ro

  worker:
    <<: *service
    # Root and these capabilities last for prepare-worker alone. The worker itself is uid 10001, and has none.
    user: "0"
    entrypoint: [prepare-worker, execfleet]
    cap_add: [SYS_ADMIN, CHOWN, SETUID, SETGID]
    # Docker's own profiles refuse pivot_root and mounts. Each job gets a stricter filter than this one.
    security_opt: ["no-new-privileges:true", "seccomp=infra/docker/worker-seccomp.json", "apparmor=unconfined"]
    # Also longer than it spends on its workspaces.
    stop_grace_period: 105s
    command: [worker]
    environment:
      EXECFLEET_DIR: /fleet/worker
      EXECFLEET_POLICY: /etc/execfleet/policy.yaml
      EXECFLEET_HOST: 0.0.0.0
      EXECFLEET_HEALTH_PORT: "8005"
      EXECFLEET_CONCURRENCY: "8"
      EXECFLEET_MEMORY_BUDGET: 2g
      # So that scaling down loses none.
      EXECFLEET_DRAIN_WORKSPACES: 60s
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8005/ready"]
    mem_limit: 2560m
    networks: [queue, outside]
    volumes:
      # Each worker locks a directory of its own in this volume, for its workspaces.
      - worker:/fleet/worker
      - blobs:/fleet/blobs
      - ${POLICY_FILE:-./infra/policy.yaml}:/etc/execfleet/policy.yaml:ro

networks:
  queue: { internal: true }
  outside: {}

volumes: { issuer: {}, worker: {}, gateway: {}, notary: {}, blobs: {}, redis-users: {}, redis-data: {} }
