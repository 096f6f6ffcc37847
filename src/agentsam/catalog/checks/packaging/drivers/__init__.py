"""Programs that are copied to where a package is built, and use only what is there."""
