version: 2
description: Without a gang scheduler, two jobs each take nodes that the other needs, and neither ever starts.
until: 30m
environment:
  scheduler: default  # with `gang`, all three jobs complete
  pools:
    - {name: gpu, nodes: 4, resources: {nvidia.com/gpu: 8}}
events:
  - {at: 0s, do: Submit, name: first, workers: 2, gpus: 8, length: 2m}
  - {at: 30s, do: Submit, name: batch, workers: 4, gpus: 8, length: 5m}
  - {at: 1m, do: Submit, name: urgent, workers: 4, gpus: 8, length: 5m, priority: 100}
