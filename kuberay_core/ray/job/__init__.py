"""The RayJob planner."""
