"""Run `sdg-transforms` with the compiled U-Net: `python -m benchmarks.winograd bench ...`."""

from benchmarks.winograd.unet import install
from sdg_transforms.cli.app import main

install()
main()
