"""Measurements of what views and crops keep of an image."""
