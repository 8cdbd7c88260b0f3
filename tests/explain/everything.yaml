# A sound cluster that uses much of a pod's template, for tests to break.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: whole
  labels: {example.com/team: ml}
  annotations: {example.com/owner: someone}
spec:
  rayVersion: 2.55.0
  enableInTreeAutoscaling: true
  autoscalerOptions: {upscalingMode: Default, idleTimeoutSeconds: 60}
  upgradeStrategy: {type: Recreate}
  managedBy: ray.io/kuberay-operator
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
        - {name: ray, image: "rayproject/ray:2.55.0"}
        - name: logs
          image: busybox
          volumeMounts: [{name: ray-logs, mountPath: /tmp/ray}]  # the operator adds this volume
  workerGroupSpecs:
  - groupName: gpu
    replicas: 1
    maxReplicas: 4
    template:
      metadata:
        labels: {tier: gpu}
        annotations: {example.com/scrape: "true"}
      spec:
        serviceAccountName: trainer
        restartPolicy: Never
        dnsPolicy: ClusterFirst
        subdomain: workers
        activeDeadlineSeconds: 3600
        terminationGracePeriodSeconds: 60
        nodeSelector: {pool: gpu}
        imagePullSecrets: [{name: registry}]
        hostAliases: [{ip: 192.0.2.7, hostnames: [store]}]
        schedulingGates: [{name: example.com/gate}]
        securityContext: {runAsUser: 1000, fsGroup: 100, seccompProfile: {type: RuntimeDefault}}
        tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: spot, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 30}
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions: [{key: zone, operator: In, values: [a]}]
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 10
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: {tier: gpu}}
        topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}
        initContainers:
        - {name: fetch, image: busybox, command: [ls]}
        - name: mesh
          image: envoy
          restartPolicy: Always
          readinessProbe: {tcpSocket: {port: 15000}}
        containers:
        - name: ray
          image: rayproject/ray:2.55.0
          imagePullPolicy: IfNotPresent
          ports: [{name: debug, containerPort: 5678, protocol: TCP}]
          envFrom: [{configMapRef: {name: settings}}]
          env:
          - {name: MODE, value: fast}
          - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: api}}}
          resources:
            limits: {cpu: "4", memory: 8Gi, nvidia.com/gpu: 1}
            requests: {cpu: 500m, memory: 8Gi, nvidia.com/gpu: 1}
          livenessProbe: {httpGet: {path: /, port: debug, scheme: HTTP}, successThreshold: 1, periodSeconds: 5}
          lifecycle: {preStop: {exec: {command: [ray, stop]}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
          - {name: code, mountPath: /code, subPath: app}
          - {name: data, mountPath: /data, mountPropagation: None}
        volumes:
        - {name: code, configMap: {name: code, defaultMode: 0755, items: [{key: main.py, path: app/main.py}]}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: keys, secret: {secretName: keys}}
        - {name: host, hostPath: {path: /mnt, type: Directory}}
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
        - {name: share, nfs: {server: files, path: /share}}
