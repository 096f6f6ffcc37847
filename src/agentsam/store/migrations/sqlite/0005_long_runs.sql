ALTER TABLE runs ADD COLUMN kept_by TEXT;  -- the worker that suspended it and kept it in memory

-- So that suspending a long run does not read all its steps.
CREATE INDEX steps_open ON steps (run_id, state) WHERE state = 'waiting';

ALTER TABLE breakers ADD COLUMN used_at INTEGER NOT NULL DEFAULT 0;
