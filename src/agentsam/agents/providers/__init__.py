"""Real providers, through pydantic-ai. Importing these modules takes seconds."""
