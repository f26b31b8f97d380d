"""How large the effect is, and whether it varies."""
