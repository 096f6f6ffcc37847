"""Waits, and the things that end them."""
