-- All worktrees of a repository share one store.

ALTER TABLE runs ADD COLUMN worktree TEXT;  -- where its root was started, as a file URL

-- The stores of single worktrees whose rows were taken in.
CREATE TABLE imported_stores (id TEXT PRIMARY KEY) STRICT;
