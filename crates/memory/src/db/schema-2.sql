-- A record changes only when it is erased, and is removed only when it moves to another workspace.
DROP TRIGGER record_is_never_changed;
DROP TRIGGER record_is_never_removed;
CREATE TRIGGER record_is_only_erased BEFORE UPDATE ON record WHEN new.json ->> 'erased' IS NOT 1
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

-- The hooks' reports that have been stored, so that none counts twice.
CREATE TABLE report (session TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (session, id)) WITHOUT ROWID;

-- Has a row while erased text may still be in the index, in free pages or in the write-ahead log.
CREATE TABLE scrub_due (is_due INTEGER PRIMARY KEY);

-- These copies of blocks may show whole sentences and secrets. A block is made again from the records.
DELETE FROM injected;
