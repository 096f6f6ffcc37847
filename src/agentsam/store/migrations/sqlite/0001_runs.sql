-- Times are epoch milliseconds. A "packed" column holds JSON, or "@" and the hash of a blob.

CREATE TABLE runs (
    serial INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL CHECK (status IN (
        'queued', 'running', 'waiting_external', 'waiting_child', 'awaiting_input',
        'awaiting_approval', 'sleeping', 'retry_scheduled',
        'completed', 'failed', 'cancelled', 'timed_out')),
    kind TEXT NOT NULL,          -- run, poll or cleanup
    workflow TEXT NOT NULL,      -- for a poll or cleanup, that of the run which it serves
    name TEXT,                   -- the parent's step that started it
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    origin_id TEXT NOT NULL,     -- the first run of a chain of retries; names idempotency keys
    retry_of TEXT,
    retried_as TEXT,
    root_id TEXT NOT NULL,
    parent_id TEXT,
    depth INTEGER NOT NULL,
    relationship TEXT,
    lane TEXT,                   -- siblings that share a concurrency limit
    lane_limit INTEGER,
    dedupe_key TEXT,
    needs TEXT,                  -- the runtime that a worker must offer, or the place it must be in
    cargo TEXT,                  -- set for a task that may move between hosts, and its children
    budget TEXT,
    usage TEXT,                  -- its own and its descendants'
    lease_owner TEXT,
    lease_token INTEGER NOT NULL DEFAULT 0,
    lease_expires_at INTEGER,
    crashes INTEGER NOT NULL DEFAULT 0,
    stirred INTEGER NOT NULL DEFAULT 0,  -- a wait was settled while the run was running
    queued_at INTEGER,           -- null while a queued run is held back
    deadline_at INTEGER,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    completed_at INTEGER,
    updated_at INTEGER NOT NULL,
    metadata TEXT,
    error TEXT,
    input TEXT NOT NULL,         -- packed
    output TEXT,                 -- packed
    CHECK ((status = 'running') = (lease_owner IS NOT NULL)),
    CHECK ((status = 'running') = (lease_expires_at IS NOT NULL)),
    CHECK ((status IN ('completed', 'failed', 'cancelled', 'timed_out'))
        = (completed_at IS NOT NULL)),
    CHECK (queued_at IS NULL OR status = 'queued')
) STRICT;
-- Waiting runs are in none of the indexes that a claim reads.
CREATE INDEX runs_due ON runs (queue, priority DESC, queued_at, serial) WHERE queued_at IS NOT NULL;
CREATE INDEX runs_leased ON runs (lease_expires_at) WHERE lease_expires_at IS NOT NULL;
CREATE INDEX runs_deadline ON runs (deadline_at)
    WHERE deadline_at IS NOT NULL AND completed_at IS NULL;
CREATE INDEX runs_children ON runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX runs_tree ON runs (root_id) WHERE parent_id IS NOT NULL;
CREATE INDEX runs_lane ON runs (parent_id, lane, serial)
    WHERE lane IS NOT NULL AND completed_at IS NULL;
CREATE INDEX runs_retries ON runs (origin_id) WHERE retry_of IS NOT NULL;
CREATE INDEX runs_ended ON runs (completed_at) WHERE completed_at IS NOT NULL AND parent_id IS NULL;
CREATE UNIQUE INDEX runs_dedupe ON runs (queue, dedupe_key)
    WHERE dedupe_key IS NOT NULL AND completed_at IS NULL;

-- A wait is a step whose result someone else writes.
CREATE TABLE steps (
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('started', 'waiting', 'ready', 'done', 'failed')),
    attempt INTEGER NOT NULL DEFAULT 0,  -- failures so far, or a poller's checks
    settled_seq INTEGER,         -- its place in the journal, which decides races
    key TEXT,                    -- an event's key, or the digest of what is to be approved
    wait_id TEXT,
    reason TEXT,
    wake_at INTEGER,
    signal_id INTEGER,
    children_left INTEGER,       -- a join ends when any of these three reaches zero
    successes_left INTEGER,
    failures_left INTEGER,
    created_at INTEGER NOT NULL,
    request TEXT,                -- packed
    value TEXT,                  -- packed: the result, or the error
    PRIMARY KEY (run_id, name),
    CHECK (wake_at IS NULL OR state = 'waiting')
) STRICT, WITHOUT ROWID;
CREATE INDEX steps_due ON steps (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX steps_listening ON steps (key) WHERE kind = 'event' AND state = 'waiting';

CREATE TABLE joins (
    child_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (child_id, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX joins_by_wait ON joins (run_id, name);

CREATE TABLE events (
    run_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    label TEXT NOT NULL,
    step TEXT,
    status TEXT,
    created_at INTEGER NOT NULL,
    data TEXT,                   -- packed
    PRIMARY KEY (run_id, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE signals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL,        -- the run's origin; empty if published to whoever waits
    key TEXT NOT NULL,
    dedupe_key TEXT,
    created_at INTEGER NOT NULL,
    payload TEXT NOT NULL,
    UNIQUE (run_id, key, dedupe_key)
) STRICT;

CREATE TABLE blobs (hash TEXT PRIMARY KEY, content BLOB NOT NULL) STRICT;
CREATE TABLE blob_refs (
    run_id TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (run_id, hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_refs_by_hash ON blob_refs (hash);

CREATE TABLE artifacts (
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    size INTEGER NOT NULL,
    hash TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (run_id, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE dead_letters (
    run_id TEXT PRIMARY KEY,
    destination TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

CREATE TABLE breakers (
    name TEXT PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('closed', 'open', 'half_open')),
    failures INTEGER NOT NULL,
    retry_at INTEGER
) STRICT;

CREATE TABLE rate_slots (name TEXT NOT NULL, frees_at INTEGER NOT NULL) STRICT;
CREATE INDEX rate_slots_by_name ON rate_slots (name, frees_at);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    profile TEXT NOT NULL
) STRICT;

-- A cargo is the snapshots of one task, as git packs.
CREATE TABLE cargoes (id TEXT PRIMARY KEY, origin TEXT NOT NULL) STRICT;
CREATE TABLE parcels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cargo TEXT NOT NULL,
    name TEXT NOT NULL,
    hash TEXT NOT NULL,
    UNIQUE (cargo, name)
) STRICT;

-- Messages that a broker has yet to take. Empty unless a transport is configured.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    send_at INTEGER NOT NULL     -- later than now while a process is sending it
) STRICT;
CREATE INDEX outbox_unsent ON outbox (send_at);

CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    missed TEXT NOT NULL CHECK (missed IN ('latest', 'all', 'skip')),
    workflow TEXT NOT NULL,
    input TEXT NOT NULL,
    queue TEXT NOT NULL,
    dedupe_key TEXT,
    next_at INTEGER,
    last_run_id TEXT
) STRICT;
CREATE INDEX schedules_due ON schedules (next_at);

-- Cleanups that start when the last run of an origin is pruned.
CREATE TABLE releases (
    origin_id TEXT NOT NULL,
    name TEXT NOT NULL,
    workflow TEXT NOT NULL,
    queue TEXT NOT NULL,
    input TEXT NOT NULL,
    PRIMARY KEY (origin_id, name)
) STRICT;
