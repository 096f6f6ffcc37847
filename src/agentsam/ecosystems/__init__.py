"""What a project of each kind looks like: its tests, settings, manifests and runners.

Data and pure functions. `table` lists the ecosystems, and answers questions across all of them.
"""
