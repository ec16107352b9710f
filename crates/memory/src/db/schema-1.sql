-- Place 0 holds the global rules.
CREATE TABLE workspace (
    place INTEGER PRIMARY KEY,
    key TEXT UNIQUE,
    root TEXT,
    -- The session that has been asked for a merge.
    tidier TEXT
);
INSERT INTO workspace (place) VALUES (0);

CREATE TABLE record (
    seq INTEGER PRIMARY KEY,
    place INTEGER NOT NULL,
    id TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (place, id)
);
CREATE TRIGGER record_is_never_changed BEFORE UPDATE ON record
BEGIN SELECT RAISE(ABORT, 'records are append-only'); END;
CREATE TRIGGER record_is_never_removed BEFORE DELETE ON record
BEGIN SELECT RAISE(ABORT, 'records are append-only'); END;

-- What follows from the records, for each that has a kind. With it, the block reads no more of a
-- large store than of a small one.
CREATE TABLE standing (
    seq INTEGER PRIMARY KEY,
    place INTEGER NOT NULL,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    strength INTEGER NOT NULL,
    ts INTEGER NOT NULL,
    session TEXT,
    branch TEXT,
    thread TEXT,
    thread_name TEXT,
    step INTEGER,
    has_file INTEGER NOT NULL,
    status TEXT NOT NULL,
    -- Another record names it. A state that was only replaced may stand again.
    is_ended INTEGER NOT NULL DEFAULT 0,
    -- The record that last changed its status, and that one's session.
    changed INTEGER NOT NULL,
    changed_by TEXT,
    -- Its row in `words`.
    entry INTEGER NOT NULL,
    -- When a block last had it, and how often it was recalled.
    shown INTEGER NOT NULL DEFAULT 0,
    recalled INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX own ON standing (place, kind, ts) WHERE status = 'active' AND origin != 'outside';
CREATE INDEX shared ON standing (place, kind, ts) WHERE status = 'active' AND origin != 'private';
CREATE INDEX open_by_session ON standing (place, session, ts) WHERE status = 'active' AND kind = 'state';
CREATE INDEX open_by_branch ON standing (place, branch, ts) WHERE status = 'active' AND kind = 'state';
CREATE INDEX rotation ON standing (place, shown, ts DESC, seq DESC)
    WHERE status = 'active' AND kind = 'deadend' AND origin = 'private';
CREATE INDEX by_thread ON standing (place, thread, step) WHERE thread IS NOT NULL;
CREATE INDEX by_thread_name ON standing (place, thread_name) WHERE thread_name IS NOT NULL;
CREATE INDEX by_change ON standing (place, changed);
CREATE INDEX anchored ON standing (place) WHERE has_file AND status = 'active';

CREATE TABLE tally (
    place INTEGER NOT NULL,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    status TEXT NOT NULL,
    records INTEGER NOT NULL,
    terms INTEGER NOT NULL,
    PRIMARY KEY (place, kind, origin, status)
) WITHOUT ROWID;

-- Holds terms that are ready made, each behind its place and an x.
CREATE VIRTUAL TABLE words USING fts5(
    body, title, rest, content = '', contentless_delete = 1, tokenize = 'ascii'
);
CREATE VIRTUAL TABLE occurrence USING fts5vocab(words, instance);

-- What each session's model has before it, and what its user has typed.
CREATE TABLE context (
    session TEXT PRIMARY KEY,
    touched INTEGER NOT NULL,
    json TEXT NOT NULL
);
CREATE TABLE injected (session TEXT PRIMARY KEY, block TEXT NOT NULL);
CREATE TABLE prompt (number INTEGER PRIMARY KEY, session TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX prompt_by_session ON prompt (session);

-- A seat, and how far its collab's log has been copied into its workspace.
CREATE TABLE binding (
    station TEXT NOT NULL,
    collab TEXT NOT NULL,
    session TEXT NOT NULL,
    place INTEGER NOT NULL,
    arrival INTEGER NOT NULL DEFAULT 0,
    entry TEXT,
    PRIMARY KEY (station, collab, session, place)
) WITHOUT ROWID;
