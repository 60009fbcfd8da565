"""What users pass to a transform: kinds of sample, their containers, and the items of a call."""
