apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: blobs
spec:
  # Add a storageClassName if your default class has no such volumes.
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 100Gi } }
