version: 1
description: A sidecar fails before its cluster is ready. The attempt fails at once, and the retry succeeds.
until: 3m
events:
  - {at: 0s, do: StallPods, lasting: 40s}
  - {at: 20s, do: FailSubmitter}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: train}
spec:
  submissionMode: SidecarMode
  entrypoint: python train.py
  backoffLimit: 1
  preRunningDeadlineSeconds: 3600
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 30
  rayClusterSpec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
