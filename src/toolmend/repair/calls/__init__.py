"""One call at a time: its pieces, its syntax, its name and its arguments."""
