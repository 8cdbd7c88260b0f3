version: 2
description: Ray's autoscaler and a pool of nodes follow a day's demand for one-GPU tasks.
until: 24h
environment:
  pools:
    - {name: system, nodes: 1, resources: {cpu: 8}}
    - name: gpu
      maxNodes: 12
      startUp: 3m
      idleTimeout: 10m
      resources: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}
events:
  - {at: 1m, do: Demand, tasks: 4, resources: &task {CPU: 4, GPU: 1}}
  - {at: 3h, do: Demand, tasks: 2, resources: *task}
  - {at: 6h, do: Demand, tasks: 6, resources: *task}
  - {at: 7h, do: Demand, tasks: 14, resources: *task}
  - {at: 8h, do: Demand, tasks: 26, resources: *task}
  - {at: 9h, do: Demand, tasks: 38, resources: *task}
  - {at: 10h, do: Demand, tasks: 46, resources: *task}
  - {at: 11h, do: Demand, tasks: 54, resources: *task}
  - {at: 12h, do: Demand, tasks: 34, resources: *task}
  - {at: 13h, do: Demand, tasks: 42, resources: *task}
  - {at: 15h, do: Demand, tasks: 36, resources: *task}
  - {at: 16h, do: Demand, tasks: 28, resources: *task}
  - {at: 17h, do: Demand, tasks: 20, resources: *task}
  - {at: 19h, do: Demand, tasks: 12, resources: *task}
  - {at: 21h, do: Demand, tasks: 6, resources: *task}
  - {at: 23h, do: Demand, tasks: 0, resources: *task}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers: [{name: ray, image: "rayproject/ray:2.56.0", resources: {limits: {cpu: 4}}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 12
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.56.0", resources: {limits: {cpu: 30, nvidia.com/gpu: 4}}}
