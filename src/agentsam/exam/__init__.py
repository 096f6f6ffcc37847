"""What a tree is held to: its gates, the files that they depend on, and the proof."""
