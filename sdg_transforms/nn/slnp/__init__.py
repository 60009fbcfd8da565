"""Stochastic latent noise perturbation. `perturbation.py` has the paper's equations 1 and 2.

A "level" is one perturbation network, fitted to one strength. A weight set holds several.
"""
