"""The manifests of head and worker pods."""
