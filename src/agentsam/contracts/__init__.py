"""Typed documents, errors and the run state machine. Nothing here does I/O."""
