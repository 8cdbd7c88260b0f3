"""KubeRay's rules, each beside its manifests. A manifest builder assumes a spec that passed validation."""
