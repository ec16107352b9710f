-- No query passes over an inbox. One that has no condition on a column of an index lists all its values.
DROP INDEX inbox_all;
DROP INDEX inbox_unseen;
CREATE INDEX inbox_by_session ON inbox (session, stage, urgency);
CREATE INDEX inbox_by_collab ON inbox (collab, session, stage, urgency);
CREATE INDEX inbox_by_message ON inbox (message);
CREATE INDEX message_by_sender ON message (from_session) WHERE from_session IS NOT NULL;

-- Results and status lines give these after every change, so they are kept instead of counted.
DROP TRIGGER unread_added;
DROP TRIGGER unread_seen;
DROP TRIGGER unread_removed;
DROP TABLE unread;
CREATE TABLE inbox_count (
    session TEXT NOT NULL,
    collab TEXT NOT NULL,
    entries INTEGER NOT NULL,
    unread INTEGER NOT NULL,
    PRIMARY KEY (session, collab)
) WITHOUT ROWID;
CREATE INDEX inbox_count_by_collab ON inbox_count (collab);
INSERT INTO inbox_count
SELECT session, collab, count(*), sum(stage < 5) FROM inbox WHERE collab IS NOT NULL GROUP BY 1, 2;

CREATE TRIGGER entry_added AFTER INSERT ON inbox WHEN new.collab IS NOT NULL BEGIN
    INSERT INTO inbox_count VALUES (new.session, new.collab, 1, new.stage < 5)
    ON CONFLICT DO UPDATE SET entries = entries + 1, unread = unread + (new.stage < 5);
END;
-- An entry that is seen stays so.
CREATE TRIGGER entry_seen AFTER UPDATE OF stage ON inbox WHEN old.stage < 5 AND new.stage >= 5 BEGIN
    UPDATE inbox_count SET unread = unread - 1 WHERE session = old.session AND collab = old.collab;
END;
CREATE TRIGGER entry_removed AFTER DELETE ON inbox BEGIN
    UPDATE inbox_count SET entries = entries - 1, unread = unread - (old.stage < 5)
    WHERE session = old.session AND collab = old.collab;
    DELETE FROM inbox_count WHERE session = old.session AND collab = old.collab AND entries = 0;
END;

-- Collabs that have ended and wait for nothing. A core starts no actor for them. Any change of a
-- collab's state removes its row here.
CREATE TABLE ended_collab (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    mode TEXT NOT NULL,
    state TEXT NOT NULL,
    has_seats INTEGER NOT NULL,
    since INTEGER NOT NULL,
    outline TEXT NOT NULL
);
CREATE INDEX ended_by_name ON ended_collab (name);
CREATE INDEX ended_by_age ON ended_collab (since);

-- When it outstayed its grace, whether or not it can be resumed.
ALTER TABLE session ADD COLUMN gone_at INTEGER;
UPDATE session SET gone_at = unixepoch() * 1000 WHERE gone;
CREATE INDEX session_gone ON session (gone_at) WHERE gone;
CREATE INDEX session_present ON session (id) WHERE NOT gone;
CREATE INDEX alias_by_session ON session_alias (session);
CREATE INDEX session_muting ON session (id) WHERE mutes_direct;

-- A collab counts its waiting mail whenever it is loaded.
CREATE INDEX outbox_by_collab ON outbox (collab, class, station, bounced);

-- Changes to many entries of an inbox that later commits will finish. Each covers the cursors from
-- past `reached` up to `through`. One with an heir moves entries to the cursors from `next_cursor` on.
CREATE TABLE sweep (
    id INTEGER PRIMARY KEY,
    collab TEXT NOT NULL,
    session TEXT NOT NULL,
    change TEXT NOT NULL,
    reached INTEGER NOT NULL,
    through INTEGER NOT NULL,
    -- Sweeps take turns, and the lowest number is next.
    turn INTEGER NOT NULL,
    heir TEXT AS (change ->> '$.inherit.heir'),
    next_cursor INTEGER AS (change ->> '$.inherit.next')
);
CREATE INDEX sweep_by_session ON sweep (session, collab);
CREATE INDEX sweep_by_heir ON sweep (heir, collab) WHERE heir IS NOT NULL;

-- Removed collabs whose log and messages later commits will delete.
CREATE TABLE removal (collab TEXT PRIMARY KEY, last_message INTEGER NOT NULL) WITHOUT ROWID;
