apiVersion: example.com/v1
kind: Workspace
metadata:
  name: research
spec:
  image: rayproject/ray:2.56.0
  gpus: 2
  storage: 50Gi
