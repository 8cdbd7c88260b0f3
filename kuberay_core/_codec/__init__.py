"""Conversion between JSON or YAML and the model."""
