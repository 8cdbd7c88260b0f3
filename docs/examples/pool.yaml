apiVersion: example.com/v1
kind: Pool
metadata:
  name: inference
spec:
  image: nginx:1.27
  replicas: 3
