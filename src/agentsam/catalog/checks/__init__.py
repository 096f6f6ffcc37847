"""What a program can establish about a tree, with no model."""
