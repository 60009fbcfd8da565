"""Choosing a recipe from source data alone."""
