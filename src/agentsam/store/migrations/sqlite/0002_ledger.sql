-- The feedback ledger. Rows are only ever added, and outlive the runs that they are about.

CREATE TABLE ledger (
    serial INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    run_id TEXT,
    created_at INTEGER NOT NULL,
    entry TEXT NOT NULL          -- JSON
) STRICT;
CREATE INDEX ledger_by_run ON ledger (run_id, serial);
CREATE INDEX ledger_by_kind ON ledger (kind, serial);

CREATE TABLE ledger_files (
    hash TEXT PRIMARY KEY,
    content BLOB NOT NULL
) STRICT;
