"""Confounding: nuisance models, balance, overlap and doubly robust scores."""
