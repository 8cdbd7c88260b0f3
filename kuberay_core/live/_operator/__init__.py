"""The `Loop` on a real cluster: `driver` joins it to `transport`, and `process` adds what a pod needs."""
