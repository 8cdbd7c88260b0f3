"""The tests of kuberay_core."""
