# These stand apart from rayjob.yaml, so that deleting the job deletes no result.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mcm-results
spec:
  accessModes: [ReadWriteOnce] # Only the head mounts them.
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mcm-datasets
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
