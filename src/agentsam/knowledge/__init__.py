"""The repository index and retrieval from it."""
