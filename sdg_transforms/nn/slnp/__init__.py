"""Stochastic latent noise perturbation. `perturbation.py` has the paper's equations 1 and 2."""
