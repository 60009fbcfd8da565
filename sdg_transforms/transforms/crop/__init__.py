"""The parts of `XCrop`: where its saliency comes from, its stored maps, and applying a box."""
