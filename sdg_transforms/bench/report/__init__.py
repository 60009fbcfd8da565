"""From result lines to tables and a plot."""
