"""memem's commands, by subject. Each is one function; `parsing.py` says how its signature becomes its flags."""
