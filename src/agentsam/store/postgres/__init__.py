"""The PostgreSQL dialect, for workers on many hosts."""
