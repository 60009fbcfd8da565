"""Load or train the subject finder, a segmentation network that the `photos` design uses."""
