"""What is kept about a task: its events, its receipt and the ledger."""
