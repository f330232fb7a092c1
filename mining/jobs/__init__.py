"""What runs next, on django-q2."""
