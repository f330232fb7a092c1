"""What memem says at a start, a prompt or a tool call, whichever agent asks."""
