"""Find the samples among a transform's inputs, and convert them to a batch of floats and back."""
