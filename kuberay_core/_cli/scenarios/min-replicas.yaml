version: 1
description: replicas is below minReplicas. Kueue's pod set counts the clamp, so no worker is left gated.
until: 2m
environment: {kueueQuota: 9}
events:
  - {at: 1m, do: Scale, replicas: 4}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: demo
  annotations: {kueue.x-k8s.io/elastic-job: "true"}
spec:
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
  workerGroupSpecs:
    - groupName: tpu
      replicas: 1
      minReplicas: 3
      numOfHosts: 2
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
