"""From a task to a graph, and from a graph to accepted work."""
