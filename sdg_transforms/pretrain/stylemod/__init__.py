"""Fit the light generator without class labels. This method is ours, and not in the papers."""
