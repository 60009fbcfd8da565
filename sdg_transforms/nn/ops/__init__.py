"""Tensor operations that several methods share."""
