"""GEADA's explainable crop (section 3.2): saliency, then patches, then boxes."""
