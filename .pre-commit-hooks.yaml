- id: kuberay-core-lint
  name: Check Ray manifests
  description: Finds what Kubernetes or KubeRay would refuse, and what would start and not work.
  entry: kuberay-core lint
  language: python
  types: [yaml]
  exclude: (^|/)templates/  # a Helm chart's files are not YAML until they are rendered
