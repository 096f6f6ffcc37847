"""A result that lives on: rival attempts, a base that moves, and a pull request.

Nothing here judges. Each new tree is the result of a task, which runs as a child or by itself.
"""
