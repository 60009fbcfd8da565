"""The light generator, behind `general-v2` and `general`: GEADA's, made as small as it can be.

`prior.py` lists the styles, `mapping.py` draws and blends them, and `generator.py` applies them
with torch. `kernel.py` does all that in one compiled pass on a CPU.
"""
