"""What to say at each moment of a session, whichever agent runs it."""
