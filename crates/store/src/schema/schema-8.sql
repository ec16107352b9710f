-- What waits or has waited for the person, here and on paired stations.
CREATE TABLE ask (
    id TEXT NOT NULL,
    -- What it is about, as ids. A tool's input and a rule's text are never stored here.
    source TEXT NOT NULL,
    since INTEGER NOT NULL,
    -- Set while it is a session's open question, which is stored nowhere else.
    question TEXT,
    -- How it has ended.
    closing TEXT,
    -- Its source is still there. An ask that was dismissed stays closed for so long.
    is_current INTEGER NOT NULL DEFAULT 1,
    -- notifyCommand has run for it.
    is_announced INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (id, source)
);
CREATE INDEX ask_by_source ON ask (source);
CREATE INDEX ask_by_age ON ask (is_current, since);

-- What the person has done with no seat.
CREATE TABLE action (
    number INTEGER PRIMARY KEY,
    call TEXT NOT NULL UNIQUE,
    action TEXT NOT NULL
);

-- Failed deliveries that the viewer no longer lists.
CREATE TABLE dismissed (
    collab TEXT NOT NULL,
    message INTEGER NOT NULL,
    to_station TEXT NOT NULL,
    to_session TEXT NOT NULL,
    PRIMARY KEY (message, to_station, to_session)
) WITHOUT ROWID;
