"""Fit SLNP. Each level of strength is a flow, trained to shift the data by a target MMD."""
