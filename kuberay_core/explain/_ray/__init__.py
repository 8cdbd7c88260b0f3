"""What is explained of Ray's kinds beyond what their declarations give."""
