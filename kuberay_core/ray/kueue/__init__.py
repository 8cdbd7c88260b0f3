"""What Kueue derives from a Ray resource."""
