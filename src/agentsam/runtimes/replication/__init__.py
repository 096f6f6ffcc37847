"""Lets a task that began on one host go on at another, with nothing shared but the store."""
