"""The effects, subject finder and simulated scanner, which `general` weights do not use."""
