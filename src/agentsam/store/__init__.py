"""All SQL. Each transition is a function of one transaction.

Statements are written once, in the SQL that SQLite and PostgreSQL share. What differs between
them is behind `Database` and `Tx`, in one module per dialect.
"""
