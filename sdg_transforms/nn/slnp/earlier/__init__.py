"""What only the earlier `speech` weights need: the envelope flow."""
