"""The places where commands run."""
