"""Commands on an enrolled machine."""
