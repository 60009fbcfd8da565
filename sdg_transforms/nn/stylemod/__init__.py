"""GEADA's style-modulated generator (section 3.1) and its losses (equations 1 and 2)."""
