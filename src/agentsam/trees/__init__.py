"""Git trees: taking snapshots, reading and merging them, and delivering a result."""
