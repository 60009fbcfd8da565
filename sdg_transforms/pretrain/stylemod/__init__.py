"""Fit StyleMod and XCrop without class labels. This method is ours, and not in the papers."""
