"""Fitting StyleMod and XCrop against pretrained networks, without labels. This is our extension."""
