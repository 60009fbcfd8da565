"""Every picture of views.

A transform draws one when it is saved, so this package lies under `transforms`. It imports none of
them, and uses their public methods.
"""
