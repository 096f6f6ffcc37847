"""The ways in which a node's parts are run and combined."""
