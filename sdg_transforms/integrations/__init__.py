"""Adapters for other augmentation libraries. Each imports its library, so none loads until used."""
