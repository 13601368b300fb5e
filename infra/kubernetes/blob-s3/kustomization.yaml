# A blob store in S3, with its settings in the secret "s3". docs/operate/deployment.md says how to make that.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [network-policy.yaml]

patches:
  - target: { name: worker|gateway|notary, kind: StatefulSet|Deployment }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/envFrom, value: [{ secretRef: { name: s3 } }] }
