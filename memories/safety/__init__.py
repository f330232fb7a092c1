"""What may not be stored or shown."""
