"""Reading folders, files and data sets."""
