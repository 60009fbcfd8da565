"""Read folders, manifests, files and data sets."""
