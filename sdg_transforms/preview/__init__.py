"""Render previews of the transforms' outputs.

Saving a transform renders a preview, so `transforms` imports this package. This package must not
import `transforms`, and only calls the public methods of the objects that it is given.
"""
