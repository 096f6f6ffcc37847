"""Prompts, model turns, tools and outside coding agents."""
