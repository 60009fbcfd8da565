"""What only the earlier weights need: the effects of `photos` and `digits-v2`, and of `scans`."""
