-- Letters that enter an inbox once their files are here.
CREATE TABLE held (
    message INTEGER NOT NULL,
    session TEXT NOT NULL,
    collab TEXT NOT NULL,
    urgency INTEGER NOT NULL,
    -- The session has been told of the delay.
    announced INTEGER NOT NULL,
    PRIMARY KEY (message, session)
) WITHOUT ROWID;

-- Set for a letter that has failed while it waited for its files.
ALTER TABLE inbox ADD COLUMN why TEXT;

CREATE INDEX delivery_transferring ON delivery (message) WHERE why = 'transferring';
