"""The study file, the end-to-end runs and the output folder."""
