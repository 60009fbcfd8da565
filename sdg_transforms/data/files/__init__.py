"""Decode image, volume and audio files."""
