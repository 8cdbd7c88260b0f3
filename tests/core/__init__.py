"""Tests of the model, the codec and the planners."""
