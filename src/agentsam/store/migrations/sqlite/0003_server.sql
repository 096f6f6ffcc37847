CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,       -- SHA-256; the token itself is never stored
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,        -- separated by spaces
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) STRICT;
CREATE UNIQUE INDEX tokens_in_use ON tokens (name) WHERE revoked_at IS NULL;

CREATE INDEX steps_approvals ON steps (wait_id) WHERE kind = 'approval';
CREATE INDEX steps_asking ON steps (created_at)
    WHERE state = 'waiting' AND kind IN ('approval', 'input');
