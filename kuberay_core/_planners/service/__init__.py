"""The RayService planner."""
