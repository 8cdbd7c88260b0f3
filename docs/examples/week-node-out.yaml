version: 2
description: The same week, with one node out
environment:
  scheduler: gang
  pools:
    - {name: gpu, nodes: 16, resources: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
events:
  - {at: 0s, do: LoseNode, node: gpu-0}
  - {at: 0s, do: Arrivals, jobs: 2000, over: 168h, length: 30m, lengths: exponential, workers: 2, gpus: 8}
