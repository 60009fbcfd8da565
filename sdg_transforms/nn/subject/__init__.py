"""Finding a photo's subject. This is our extension: neither paper has it."""
