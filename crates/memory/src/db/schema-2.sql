-- A record changes only when it is erased or turns out to be the person's own. It is removed only when it moves to another workspace.
DROP TRIGGER record_is_never_changed;
DROP TRIGGER record_is_never_removed;
CREATE TRIGGER record_is_only_erased BEFORE UPDATE ON record WHEN new.json ->> 'erased' IS NOT 1
    AND old.json ->> '$.shared.outside' IS NOT 1
BEGIN SELECT RAISE(ABORT, 'a record can only be erased'); END;

-- The folders of each workspace. One that has none yet is known by its root.
CREATE TABLE checkout (stamp TEXT PRIMARY KEY, place INTEGER NOT NULL, json TEXT NOT NULL) WITHOUT ROWID;

-- The repository that a record was written in. It keeps the record if it leaves the workspace.
CREATE TABLE written_in (stamp TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (stamp, id)) WITHOUT ROWID;

CREATE INDEX live_states ON standing (place, thread)
    WHERE kind = 'state' AND status IN ('active', 'closed');
CREATE INDEX pending ON standing (place) WHERE status = 'pending';
CREATE INDEX profile ON standing (place, recalled + strength, ts)
    WHERE status = 'active' AND kind = 'fact' AND origin = 'private';
-- The records of each row of `tally`, in the order of a list.
CREATE INDEX listed ON standing (place, kind, origin, status, strength, ts);

-- The hooks' reports that have been stored, so that none counts twice.
CREATE TABLE report (session TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (session, id)) WITHOUT ROWID;

-- Has a row while erased text may still be in the index, in free pages or in the write-ahead log.
CREATE TABLE scrub_due (is_due INTEGER PRIMARY KEY);

-- These copies of blocks may show whole sentences and secrets. A block is made again from the records.
DELETE FROM injected;

-- A workspace's records and its erasures are the logs that paired stations read.
ALTER TABLE workspace ADD COLUMN stays_home INTEGER NOT NULL DEFAULT 0;
CREATE INDEX in_order ON record (place);
CREATE TABLE erasure (number INTEGER PRIMARY KEY AUTOINCREMENT, place INTEGER NOT NULL, id TEXT NOT NULL);
CREATE INDEX erasures_in_order ON erasure (place);
-- How far this store has read that station's logs of a workspace, and how far that station has read ours.
CREATE TABLE fetched (
    place INTEGER NOT NULL,
    station TEXT NOT NULL,
    progress TEXT NOT NULL,
    PRIMARY KEY (place, station)
) WITHOUT ROWID;
CREATE TABLE taken (
    place INTEGER NOT NULL,
    station TEXT NOT NULL,
    progress TEXT NOT NULL,
    PRIMARY KEY (place, station)
) WITHOUT ROWID;

-- The vectors of live records, and the model that has made them.
CREATE TABLE model (name TEXT NOT NULL, fingerprint TEXT NOT NULL);
CREATE TABLE vector (number INTEGER PRIMARY KEY AUTOINCREMENT, seq INTEGER NOT NULL UNIQUE, components BLOB NOT NULL);
ALTER TABLE standing ADD COLUMN has_vector INTEGER NOT NULL DEFAULT 0;
CREATE INDEX without_vector ON standing (seq) WHERE NOT has_vector AND status IN ('active', 'closed');
