"""The Services and the Ingress of clusters, jobs and services."""
