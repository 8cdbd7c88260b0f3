version: 2
description: A node goes silent under a worker. The pod is replaced, but it stays stuck, with 8 GPUs, for a day.
until: 24h
environment:
  pools:
    - {name: gpu, nodes: 3, resources: {cpu: 96, nvidia.com/gpu: 8}}
events:
  - {at: 2h, do: LoseNode, index: 1}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray, image: "rayproject/ray:2.56.0", resources: {limits: {cpu: 4}}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.56.0", resources: {limits: {cpu: 90, nvidia.com/gpu: 8}}}
