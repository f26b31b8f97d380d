"""Errors, estimates, the sampling design, the parallel map and model files."""
