"""Judging a result: machines first, then reviewers, then people."""
