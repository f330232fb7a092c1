"""Mending the damaged files that record consent and spending."""

from mining.health import mend_state_files as mend_state_files
