# A sweep on KubeRay 1.6 or later. Replace REGISTRY first; docs/cluster.md has the other steps.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mcm-sweep
spec:
  # The cluster starts without a GPU, so the device must be named.
  entrypoint: >-
    mcm run tuning compare.yaml -d wine -d cardio --seeds 42
    --device cuda --out /results/own-network --track tensorboard
  backoffLimit: 3 # Each retry has a new cluster and the same store, so it resumes.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
      secretName: mcm-ray-token # Its key is auth_token.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"} # It holds the driver and trains nothing.
      template:
        metadata:
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
        spec:
          restartPolicy: Never
          securityContext: {fsGroup: 100, fsGroupChangePolicy: OnRootMismatch} # The group of the image's user
          containers:
            - name: head
              image: &image REGISTRY/mcm-sweeps:1
              env:
                - {name: MCM_DATA_DIR, value: /datasets}
              resources:
                requests: &head {cpu: "2", memory: 16Gi}
                limits: *head
              # Workers need no volume: data reaches them through Ray, and results come back that way.
              volumeMounts:
                - {name: results, mountPath: /results}
                - {name: datasets, mountPath: /datasets}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: mcm-results}
            - name: datasets
              persistentVolumeClaim: {claimName: mcm-datasets}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8 # The cap on cost
        rayStartParams: {num-cpus: "0"} # With any CPU here, classical baselines would start GPU pods.
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  requests: &gpu {cpu: "3", memory: 24Gi, nvidia.com/gpu: 1}
                  limits: *gpu
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: worker
                image: *image
                resources:
                  requests: &cpu {cpu: "7", memory: 48Gi}
                  limits: *cpu
