"""JSON as text: the exact spans of its parts, lenient reading, and references in a schema."""
