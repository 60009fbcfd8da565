"""Fitting SLNP: one flow for each MMD threshold."""
