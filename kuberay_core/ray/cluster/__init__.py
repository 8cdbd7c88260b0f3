"""The RayCluster planner."""
