"""Files and tables to encoded cohorts; bins; readable rules; example data."""
