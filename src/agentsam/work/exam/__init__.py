"""The exam: gates, the files that they depend on, and what their reports prove."""
