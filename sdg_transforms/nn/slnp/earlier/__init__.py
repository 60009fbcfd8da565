"""The envelope perturbation, which only the older `speech` weights use."""
