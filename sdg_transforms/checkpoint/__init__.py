"""Checkpoints: a versioned config, safetensors and a model card, in a folder or on the hub."""
