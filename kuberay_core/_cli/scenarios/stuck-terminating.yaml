version: 1
description: A worker's node is lost, so its pod never finishes terminating. The group still scales.
until: 6m
events:
  - {at: 30s, do: LoseNode, index: 0}
  - {at: 1m, do: Scale, group: gpu, replicas: 1}
  - {at: 2m30s, do: Scale, group: gpu, replicas: 3}
  - {at: 5m, do: Scale, group: gpu, replicas: 2}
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
          containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
