"""What each kind of node does by itself."""
