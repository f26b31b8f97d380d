"""For whom: named groups, the honest tree and the subset scan."""
