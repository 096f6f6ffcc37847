"""The machine: git, processes, the clock, settings and redaction."""
