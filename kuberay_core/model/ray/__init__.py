"""Ray's resources."""
