"""Seeing and measuring what the transforms do."""
