"""The note format: `reading` turns a file into a Note, `writing` turns changes into the smallest edit."""
