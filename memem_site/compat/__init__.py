"""Installed as the package `memem`, so that the original's `python -m memem.server` keeps working."""
