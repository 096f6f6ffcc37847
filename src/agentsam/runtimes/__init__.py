"""Snapshots, workspaces, and the places where commands run."""
