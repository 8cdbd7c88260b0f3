# A shortened `kubectl get rayclusters,pods,services -n ml -o yaml`.
apiVersion: v1
items:
  - apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: train, namespace: ml, uid: c1, resourceVersion: "812", generation: 1}
    spec:
      headGroupSpec:
        template: &template
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.56.0"}]
      workerGroupSpecs:
        - {groupName: gpu, replicas: 3, template: *template}
  - apiVersion: v1
    kind: Service
    metadata:
      name: train-head-svc
      namespace: ml
      labels: {ray.io/cluster: train, ray.io/node-type: head, ray.io/identifier: train-head}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-head-x7k2p
      namespace: ml
      labels: {ray.io/cluster: train, ray.io/node-type: head, ray.io/group: headgroup}
    status: &ready
      phase: Running
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-gpu-worker-b4nqz
      namespace: ml
      labels:
        <<: &worker {ray.io/cluster: train, ray.io/node-type: worker, ray.io/group: gpu}
        ray.io/worker-group-replica-index: "0"
      deletionTimestamp: "2030-01-01T11:18:30Z"
      deletionGracePeriodSeconds: 30
    spec: {nodeName: gpu-node-7}
    status: {phase: Failed, reason: Evicted, message: "The node was low on resource: memory."}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-gpu-worker-h9wtc
      namespace: ml
      labels: {<<: *worker, ray.io/worker-group-replica-index: "1"}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-gpu-worker-m2vds
      namespace: ml
      creationTimestamp: "2030-01-01T11:51:00Z"
      labels: {<<: *worker, ray.io/worker-group-replica-index: "2"}
    status:
      phase: Pending
      conditions:
        - type: PodScheduled
          status: "False"
          reason: Unschedulable
          message: "0/8 nodes are available: 8 Insufficient nvidia.com/gpu."
kind: List
