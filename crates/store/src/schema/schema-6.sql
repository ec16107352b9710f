-- Notices that shared records are erased: this station's own, and those that it passes on.
CREATE TABLE erasure (
    number INTEGER PRIMARY KEY,
    created INTEGER NOT NULL,
    signed TEXT NOT NULL UNIQUE
);

-- The last notice that each other station has acknowledged.
CREATE TABLE erasure_cursor (
    station TEXT PRIMARY KEY,
    through INTEGER NOT NULL
) WITHOUT ROWID;

-- Shared records whose text no log may keep, and no workspace.
CREATE TABLE erased_record (
    author TEXT NOT NULL,
    record TEXT NOT NULL,
    -- Its text may still be in the memory, in free pages or in a write-ahead log.
    is_due INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (author, record)
) WITHOUT ROWID;
