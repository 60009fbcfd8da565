"""SLNP levels for sound whose latent is a speaker and a recording channel. They are our own."""
