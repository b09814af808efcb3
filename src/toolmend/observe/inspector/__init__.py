"""The page at `/` that shows recent replies beside what the client got."""
