"""The subject finder, which only the earlier `photos` weights need. Neither paper has it."""
