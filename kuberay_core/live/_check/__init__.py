"""The check of a controller that runs as a process, against a real API server."""
