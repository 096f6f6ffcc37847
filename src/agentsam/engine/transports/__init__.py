"""Brokers. They say which run is due and nothing else, so they may lose, repeat and delay."""
