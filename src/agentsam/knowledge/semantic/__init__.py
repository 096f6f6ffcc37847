"""The opt-in lanes that search by meaning. Nothing here is imported unless one is configured."""
