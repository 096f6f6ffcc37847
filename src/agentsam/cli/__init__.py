"""The command line. It parses, calls control, and renders."""
