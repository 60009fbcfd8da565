"""The light generator, behind `general-v2` and `general`: GEADA's, made as small as it can be.

`prior.py` lists the styles, `mapping.py` draws them, `mixture.py` blends two, and `generator.py`
applies them with torch. `kernel.py` does the work of those three in one compiled pass on a CPU.
"""
