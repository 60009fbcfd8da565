"""The light generator behind the `general` weights: GEADA's, made as small as it can be.

`prior.py` lists the styles, `mapping.py` draws them, and `generator.py` applies them with torch.
`kernel.py` does the work of those two in one compiled pass on a CPU.
"""
