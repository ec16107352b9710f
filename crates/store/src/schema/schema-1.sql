CREATE TABLE session (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    -- Past its grace. Its seats leave; its inbox stays.
    gone INTEGER NOT NULL
) WITHOUT ROWID;

-- Later ids of a conversation, such as the one after /clear.
CREATE TABLE session_alias (
    alias TEXT PRIMARY KEY,
    session TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE station (
    id TEXT PRIMARY KEY,
    trust TEXT NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE collab (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    -- The session whose mail here belongs to its role, and waits for a successor if it closes.
    role_holder TEXT
);

CREATE TABLE task (
    collab TEXT NOT NULL,
    id TEXT NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (collab, id)
);

CREATE TABLE pending_ack (
    collab TEXT NOT NULL,
    msg_id TEXT NOT NULL,
    station TEXT NOT NULL,
    session TEXT NOT NULL,
    ack TEXT NOT NULL,
    PRIMARY KEY (collab, msg_id, station, session)
) WITHOUT ROWID;

CREATE TABLE board (
    collab TEXT NOT NULL,
    seq INTEGER NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (collab, seq)
);

-- Each letter once, however many seats here sent or got it, and each notice.
CREATE TABLE message (
    id INTEGER PRIMARY KEY,
    msg_id TEXT NOT NULL,
    collab TEXT,
    ts INTEGER NOT NULL,
    from_station TEXT,
    from_session TEXT,
    content TEXT NOT NULL
);
CREATE INDEX message_by_id ON message (msg_id);
CREATE INDEX message_by_collab ON message (collab);

-- Stages and urgencies are the numbers of Stage and Urgency in protocol/mail.rs.
CREATE TABLE inbox (
    cursor INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    collab TEXT,
    message INTEGER NOT NULL,
    urgency INTEGER NOT NULL,
    stage INTEGER NOT NULL DEFAULT 1,
    -- Given to a bridge or a hook, which may have shown it without living to say so.
    offered INTEGER NOT NULL DEFAULT 0,
    -- The stage has changed since the sender's station was last told.
    unreported INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX inbox_all ON inbox (session, cursor, collab);
CREATE INDEX inbox_unseen ON inbox (session, stage, cursor, urgency, collab) WHERE stage < 5;
CREATE INDEX inbox_unreported ON inbox (collab) WHERE unreported;

-- What a sender here knows of each addressed seat.
CREATE TABLE delivery (
    message INTEGER NOT NULL,
    to_station TEXT NOT NULL,
    to_session TEXT NOT NULL,
    stage INTEGER NOT NULL,
    why TEXT,
    PRIMARY KEY (message, to_station, to_session)
) WITHOUT ROWID;

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    station TEXT NOT NULL,
    collab TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    created INTEGER NOT NULL,
    class TEXT NOT NULL,
    -- Set for mail only.
    msg_id TEXT,
    to_session TEXT,
    -- It may have left this machine.
    transmitted INTEGER NOT NULL,
    -- Refused or expired, and waiting for its collab to deal with that.
    bounced TEXT,
    payload TEXT NOT NULL
);
CREATE INDEX outbox_waiting ON outbox (station, collab, id, class) WHERE bounced IS NULL;
CREATE INDEX outbox_bounced ON outbox (collab) WHERE bounced IS NOT NULL;

CREATE TABLE receive_cursor (
    collab TEXT NOT NULL,
    station TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    cursor TEXT NOT NULL,
    PRIMARY KEY (collab, station, epoch)
) WITHOUT ROWID;

-- The outcomes of recent calls, for a bridge that repeats one.
CREATE TABLE call (
    id TEXT PRIMARY KEY,
    outcome TEXT NOT NULL
) WITHOUT ROWID;
