"""The control API on a server."""
