"""Logs, metrics and traces. All are made from journal events, after their commit."""
