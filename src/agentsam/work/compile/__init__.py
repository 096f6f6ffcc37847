"""From a task as it was written to a graph that is checked and frozen."""
