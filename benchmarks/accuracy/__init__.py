"""Measurements of accuracy that are no plain run of a suite."""
