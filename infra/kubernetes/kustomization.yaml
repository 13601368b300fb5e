# execfleet init --dir infra/kubernetes/fleet --redis-url redis://redis
# kubectl apply -k infra/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: execfleet

resources: [namespace.yaml, redis.yaml, notary.yaml, gateway.yaml, worker.yaml, network-policy.yaml]

# Choose a blob store. Without one, the workspaces of a worker that is scaled away stay on its volume.
# components: [blob-volume]
# components: [blob-s3]

# Build the Dockerfile, push it to a registry of yours, and name it here.
images:
  - { name: execfleet, newName: registry.example.com/execfleet, newTag: 0.1.0 }

# The key that issues tokens is in none of these, and stays out of the cluster.
secretGenerator:
  - { name: redis, files: [fleet/redis/users.acl] }
  - { name: notary, files: [fleet/notary/env, fleet/notary/issuer.pub, fleet/notary/notary.key] }
  - {
      name: gateway,
      files: [fleet/gateway/env, fleet/gateway/issuer.pub, fleet/gateway/notary.pub, fleet/gateway/policy.yaml],
    }
  - {
      name: worker,
      files: [fleet/worker/env, fleet/worker/issuer.pub, fleet/worker/worker.key, fleet/worker/policy.yaml],
    }
