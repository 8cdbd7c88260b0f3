"""The RayCronJob controller."""
