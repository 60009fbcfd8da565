"""The `sdg-transforms` command line, a thin layer over the Python API."""
