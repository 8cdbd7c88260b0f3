version: 1
description: A worker uses most of a 10-minute grace period. It is replaced at once, and never called stuck.
until: 14m
environment: {podStop: 9m}
events:
  - {at: 1m, do: EvictPod, index: 0}
  - {at: 11m, do: Scale, replicas: 3}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      template:
        spec:
          terminationGracePeriodSeconds: 600
          containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
