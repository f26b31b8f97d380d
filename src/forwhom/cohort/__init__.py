"""Typed columns to people or timelines: roles, checks, bins and rules."""
