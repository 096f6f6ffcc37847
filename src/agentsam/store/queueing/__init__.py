"""Which runs are due, and which worker has them."""
