"""Putting memories right: what the admin and the terminal share, and the tidying that feeds Review."""
