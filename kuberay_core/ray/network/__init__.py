"""The Services of clusters, jobs and services."""
