"""What only the earlier weights need: the effects, the subject finder and the simulated scanner."""
