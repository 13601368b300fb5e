# A blob store on a volume that every node can mount. The notary keeps a copy of its archive there too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [claim.yaml]

patches:
  - target: { name: worker|gateway|notary, kind: StatefulSet|Deployment }
    patch: |
      - { op: add, path: /spec/template/spec/volumes/-, value: { name: blobs, persistentVolumeClaim: { claimName: blobs } } }
      - { op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: { name: blobs, mountPath: /blobs } }
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: EXECFLEET_BLOB_STORE, value: /blobs/store } }
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: EXECFLEET_ARCHIVE_STORE, value: /blobs/store } }
      - { op: add, path: /spec/template/spec/securityContext/fsGroupChangePolicy, value: OnRootMismatch }
