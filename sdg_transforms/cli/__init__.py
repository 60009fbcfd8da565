"""The `sdg-transforms` command: parse, call, print."""
