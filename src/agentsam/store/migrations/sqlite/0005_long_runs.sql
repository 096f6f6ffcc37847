ALTER TABLE runs ADD COLUMN kept_by TEXT;  -- the worker that suspended it and kept it in memory

-- So that suspending a long run does not read all its steps. SQLite prefers the primary key
-- to an index that lacks a column which the query reads.
CREATE INDEX steps_open ON steps (run_id, state, kind, key, reason, wake_at)
    WHERE state = 'waiting';

ALTER TABLE breakers ADD COLUMN used_at INTEGER NOT NULL DEFAULT 0;
