-- When the janitor first found the collab ended.
ALTER TABLE collab ADD COLUMN ended INTEGER;

-- Status lines ask for this after every change, so it is kept instead of counted.
CREATE TABLE unread (
    session TEXT NOT NULL,
    collab TEXT NOT NULL,
    entries INTEGER NOT NULL,
    PRIMARY KEY (session, collab)
) WITHOUT ROWID;
INSERT INTO unread
SELECT session, collab, count(*) FROM inbox WHERE stage < 5 AND collab IS NOT NULL GROUP BY 1, 2;

CREATE TRIGGER unread_added AFTER INSERT ON inbox WHEN new.stage < 5 AND new.collab IS NOT NULL BEGIN
    INSERT INTO unread VALUES (new.session, new.collab, 1) ON CONFLICT DO UPDATE SET entries = entries + 1;
END;
-- A stage only rises.
CREATE TRIGGER unread_seen AFTER UPDATE OF stage ON inbox WHEN old.stage < 5 AND new.stage >= 5 BEGIN
    UPDATE unread SET entries = entries - 1 WHERE session = old.session AND collab = old.collab;
END;
CREATE TRIGGER unread_removed AFTER DELETE ON inbox WHEN old.stage < 5 BEGIN
    UPDATE unread SET entries = entries - 1 WHERE session = old.session AND collab = old.collab;
END;
CREATE TRIGGER unread_none AFTER UPDATE ON unread WHEN new.entries = 0 BEGIN
    DELETE FROM unread WHERE session = new.session AND collab = new.collab;
END;
