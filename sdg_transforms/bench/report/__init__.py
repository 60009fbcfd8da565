"""Turn benchmark results into tables and a plot."""
