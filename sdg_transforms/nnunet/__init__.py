"""Hold the trainer that nnU-Net finds through `nnUNet_extTrainer`.

nnU-Net puts this folder on `sys.path` and imports its files as top-level modules, so their names
must not clash with any library's.
"""
