"""Run the stored files of designs that can no longer be fitted.

Nothing here is imported until such a file is opened.
"""
