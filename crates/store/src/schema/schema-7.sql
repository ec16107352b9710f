-- When it outstayed its grace. Set only while it is closed, and only if direct mail can wait for it.
ALTER TABLE session ADD COLUMN closed INTEGER;
ALTER TABLE session ADD COLUMN mutes_direct INTEGER NOT NULL DEFAULT 0;
CREATE INDEX session_closed ON session (closed) WHERE closed IS NOT NULL;

-- Only the digest of a code's secret is stored, so that a copy of this file pairs nothing.
CREATE TABLE pairing_code (
    digest TEXT PRIMARY KEY,
    expires INTEGER NOT NULL,
    -- What the station that uses it is allowed here.
    grants TEXT NOT NULL,
    -- The digest of the station and the attempt that have used it.
    used_by TEXT
) WITHOUT ROWID;
