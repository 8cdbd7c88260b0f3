"""What a cluster has only if its spec asks for it."""
