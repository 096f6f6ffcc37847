"""Users' own code at fixed points of a run, in the `agentsam.hook.v1` format."""
