version: 1
description: A RayService upgrades. The old cluster goes 2 minutes after the switch, despite a restart.
until: 4m30s
events:
  - {at: 1m, do: SetImage, image: "rayproject/ray:2.57.0"}
  - {at: 2m30s, do: RestartController}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: chat}
spec:
  rayClusterDeletionDelaySeconds: 120
  serveConfigV2: |
    applications:
      - name: chat
        import_path: chat:app
  rayClusterConfig:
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
