"""Find the calls that a model wrote as text, while its prose streams."""
