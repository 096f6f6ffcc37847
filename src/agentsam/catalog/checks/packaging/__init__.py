"""Checks of packages and their dependencies."""
