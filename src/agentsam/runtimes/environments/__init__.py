"""Brings toolchains and ignored files to a checkout."""
