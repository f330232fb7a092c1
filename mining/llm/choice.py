"""Which backend takes a call on a route."""

from mining.llm.gateway import backend_for, destination, examine

__all__ = ["backend_for", "destination", "examine"]
