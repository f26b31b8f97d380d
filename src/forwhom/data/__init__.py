"""The example tables, the simulators, and `Features`: a table of covariates, encoded."""
