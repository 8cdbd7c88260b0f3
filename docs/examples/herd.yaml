apiVersion: example.com/v1
kind: Herd
metadata:
  name: demo
spec:
  image: nginx:1.27
  size: 2
