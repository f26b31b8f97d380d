"""The honest forest engine."""
