"""Which memories matter now, and whether to speak at all."""
