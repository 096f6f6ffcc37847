"""Programs that are copied to where a gate runs, and use only what is there."""
