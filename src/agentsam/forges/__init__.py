"""GitHub and Gitea: issues, pull requests, their checks and their reviews."""
