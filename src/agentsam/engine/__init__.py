"""The durable engine: the Run API, the worker, Queue Control and pollers."""
