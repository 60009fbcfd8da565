"""The public transforms and what they share. Inference only."""
