"""The light generator behind the `general` weights."""
