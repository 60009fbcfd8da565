"""Limits, messages, seeds, files and validated records. Nothing here knows about augmentation."""
