"""What makes any planner safe. Nothing here knows a kind of Ray's."""
