"""Tests against a real Kubernetes API server and a real Ray. Run them with `python -m tests.integration`."""
