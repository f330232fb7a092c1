"""Notes beyond this machine: a vault on two laptops, rule files for teammates, and an archive."""
