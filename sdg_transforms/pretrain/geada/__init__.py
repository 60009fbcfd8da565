"""Fit GEADA: the generator and the classifier together, then the crop scorer."""
