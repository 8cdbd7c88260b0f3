"""The documents that creates stand for. Every builder assumes a spec that passed validation."""
