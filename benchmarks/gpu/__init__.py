"""The tests, timings and fits that need a GPU."""
