"""The clock, the queue of tasks and the API server. All that acts, or knows of Ray, is an actor."""
