"""Whom to treat: policy trees, budgets and policy value."""
