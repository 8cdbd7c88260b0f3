version: 2
description: 2,000 jobs a week, each with 2 workers of 8 GPUs, on 16 nodes
environment:
  scheduler: gang
  pools:
    - {name: gpu, nodes: 16, resources: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
events:
  - {at: 0s, do: Arrivals, jobs: 2000, over: 168h, length: 30m, lengths: exponential, workers: 2, gpus: 8}
