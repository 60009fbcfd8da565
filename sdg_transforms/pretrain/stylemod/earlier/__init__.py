"""What only the design of the earlier `photos` weights needs: getting a subject finder."""
