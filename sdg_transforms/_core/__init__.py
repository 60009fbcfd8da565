"""Limits, messages, seeds, files and small tensor operations that every other folder uses."""
