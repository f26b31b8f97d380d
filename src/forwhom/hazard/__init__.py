"""Boosted hazards with covariates that change over time."""
