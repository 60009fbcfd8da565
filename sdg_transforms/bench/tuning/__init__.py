"""Choose an augmentation recipe from source data alone, by short runs under simulated shifts."""
