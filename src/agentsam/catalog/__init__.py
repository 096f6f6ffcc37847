"""Skills, cookbooks, presets and rubrics as data, their checks, and their promotion."""
