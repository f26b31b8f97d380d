"""Treatment over time: periods, strategies, and their sequentially doubly robust scores."""
