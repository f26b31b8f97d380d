"""Results as figures, tables, sentences and HTML."""
