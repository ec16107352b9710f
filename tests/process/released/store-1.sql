-- A store as release 0.1 wrote it, but that its invitations run out in 2999.
BEGIN TRANSACTION;
CREATE TABLE board (
    collab TEXT NOT NULL,
    seq INTEGER NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (collab, seq)
);
INSERT INTO "board" VALUES('347e18e4-7819-8070-a1a2-66502649113d',1,'{"seq":1,"msgId":"01a2b246-9d51-7c8f-a273-eb7dfdcd09af","ts":"2026-12-26T12:15:01.969Z","from":{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-bo","identityName":"old","name":"bo"},"text":"half done"}');
CREATE TABLE call (
    id TEXT PRIMARY KEY,
    outcome TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "call" VALUES('01a2b246-9b83-73e6-9786-09a3d10415fa','{"invited":{"invites":["01a2b246-9b89-7ea0-8a44-28f0eee7e7b7","01a2b246-9b89-7974-93e9-29fe09285a11"],"expires":"2999-12-27T12:15:01.513Z"}}');
INSERT INTO "call" VALUES('01a2b246-9d50-76e9-a354-9ab3c5111285','{"sent":{"msg_id":"01a2b246-9d51-7c8f-a273-eb7dfdcd09af","to":[{"seat":{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-ann"},"held":null}]}}');
INSERT INTO "call" VALUES('01a2b246-9d60-77c6-80b5-68beca9bb576','"done"');
INSERT INTO "call" VALUES('01a2b246-9d7c-74ec-a4fa-d810fe8e1e89','{"sent":{"msg_id":"01a2b246-9d7c-730d-89e8-ecaa986ce616","to":[{"seat":{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-bo"},"held":null}]}}');
INSERT INTO "call" VALUES('01a2b246-9d88-74a1-bd49-8c0915048e90','{"invited":{"invites":["01a2b246-9d89-796e-9b9d-3197b094c69c"],"expires":"2999-12-27T12:15:02.025Z"}}');
CREATE TABLE collab (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    -- The session whose mail here belongs to its role, and waits for a successor if it closes.
    role_holder TEXT
);
INSERT INTO "collab" VALUES('347e18e4-7819-8070-a1a2-66502649113d','{"managed":{"home":"3e8fba700e35a347f210062f06d9b7c7","nonce":"01a2b2469b8373e6978609a3d10415fa","name":"release","topic":"ship it","ledger":{"version":4,"name":"release","topic":"ship it","status":"active","managerTerm":1,"manager":{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-ann"},"members":[{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-ann","identityName":"old","name":"ann","state":"member","joinSeq":1},{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-bo","identityName":"old","name":"bo","state":"member","joinSeq":2,"invite":"01a2b246-9b89-7ea0-8a44-28f0eee7e7b7"},{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-cy","identityName":"old","name":"cy","state":"left","joinSeq":3,"invite":"01a2b246-9b89-7974-93e9-29fe09285a11"}],"events":[{"ts":"2026-12-26T12:15:01.513Z","event":"created","sessionCode":"38c429c1","name":"ann"},{"ts":"2026-12-26T12:15:01.513Z","event":"joined","sessionCode":"db319422","name":"bo"},{"ts":"2026-12-26T12:15:01.513Z","event":"joined","sessionCode":"47d6dbf4","name":"cy"},{"ts":"2026-12-26T12:15:01.985Z","event":"left","sessionCode":"47d6dbf4","name":"cy"}]},"seats":{"cli-ann":{"state":"member","invite":null,"horizon":null,"muted":false,"names":{"station":"old","session":"ann"}},"cli-bo":{"state":"member","invite":"01a2b246-9b89-7ea0-8a44-28f0eee7e7b7","horizon":null,"muted":false,"names":{"station":"old","session":"bo"}},"cli-cy":{"state":"left","invite":"01a2b246-9b89-7974-93e9-29fe09285a11","horizon":{"topic":"ship it","boardSeq":1,"joinSeq":3,"eventAt":"2026-12-26T12:15:01.513Z"},"muted":false,"names":{"station":"old","session":"cy"}}},"offers":[{"id":"01a2b246-9d89-796e-9b9d-3197b094c69c","from":{"station":"old","session":"ann"},"expires":"2999-12-27T12:15:02.025Z","open":["cli-cy","cli-di"]}],"declined":[],"keepUntil":"2999-12-27T12:15:02.025Z","invitations":[{"id":"01a2b246-9d89-796e-9b9d-3197b094c69c","station":"3e8fba700e35a347f210062f06d9b7c7","session":null,"expires":"2999-12-27T12:15:02.025Z","answered":[]}],"guests":{"3e8fba700e35a347f210062f06d9b7c7":0},"lastJoinSeq":3}}',NULL);
CREATE TABLE delivery (
    message INTEGER NOT NULL,
    to_station TEXT NOT NULL,
    to_session TEXT NOT NULL,
    stage INTEGER NOT NULL,
    why TEXT,
    PRIMARY KEY (message, to_station, to_session)
) WITHOUT ROWID;
INSERT INTO "delivery" VALUES(8,'3e8fba700e35a347f210062f06d9b7c7','cli-ann',1,'inbox-only');
INSERT INTO "delivery" VALUES(11,'3e8fba700e35a347f210062f06d9b7c7','cli-bo',1,'inbox-only');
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
INSERT INTO "inbox" VALUES(1,'cli-bo','347e18e4-7819-8070-a1a2-66502649113d',1,1,1,0,0);
INSERT INTO "inbox" VALUES(2,'cli-cy','347e18e4-7819-8070-a1a2-66502649113d',2,1,1,0,0);
INSERT INTO "inbox" VALUES(3,'cli-ann','347e18e4-7819-8070-a1a2-66502649113d',3,1,1,0,0);
INSERT INTO "inbox" VALUES(4,'cli-bo','347e18e4-7819-8070-a1a2-66502649113d',4,1,1,0,0);
INSERT INTO "inbox" VALUES(5,'cli-ann','347e18e4-7819-8070-a1a2-66502649113d',5,1,1,0,0);
INSERT INTO "inbox" VALUES(6,'cli-bo','347e18e4-7819-8070-a1a2-66502649113d',6,1,1,0,0);
INSERT INTO "inbox" VALUES(7,'cli-cy','347e18e4-7819-8070-a1a2-66502649113d',7,1,1,0,0);
INSERT INTO "inbox" VALUES(8,'cli-ann','347e18e4-7819-8070-a1a2-66502649113d',8,0,1,0,0);
INSERT INTO "inbox" VALUES(9,'cli-ann','347e18e4-7819-8070-a1a2-66502649113d',9,1,1,0,0);
INSERT INTO "inbox" VALUES(10,'cli-bo','347e18e4-7819-8070-a1a2-66502649113d',10,1,1,0,0);
INSERT INTO "inbox" VALUES(11,'cli-bo','347e18e4-7819-8070-a1a2-66502649113d',11,0,1,0,0);
INSERT INTO "inbox" VALUES(12,'cli-cy','347e18e4-7819-8070-a1a2-66502649113d',12,0,1,0,0);
INSERT INTO "inbox" VALUES(13,'cli-di','347e18e4-7819-8070-a1a2-66502649113d',13,0,1,0,0);
CREATE TABLE message (
    id INTEGER PRIMARY KEY,
    msg_id TEXT NOT NULL,
    collab TEXT,
    ts INTEGER NOT NULL,
    from_station TEXT,
    from_session TEXT,
    content TEXT NOT NULL
);
INSERT INTO "message" VALUES(1,'01a2b246-9b8c-7f9e-af18-228a201fd137','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"invite","text":"\"ann\" on \"old\" (this station, fingerprint 3e8f-ba70-0e35) invites this session to the collab \"release\", about \"ship it\". It was accepted, because the invite gate is off."}}');
INSERT INTO "message" VALUES(2,'01a2b246-9b8c-7305-82c1-f49ca45c7f94','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"invite","text":"\"ann\" on \"old\" (this station, fingerprint 3e8f-ba70-0e35) invites this session to the collab \"release\", about \"ship it\". It was accepted, because the invite gate is off."}}');
INSERT INTO "message" VALUES(3,'01a2b246-9b8c-7115-8334-b3c6b64a887b','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"member-joined","text":"\"bo\" (db319422) joined \"release\"."}}');
INSERT INTO "message" VALUES(4,'01a2b246-9b8c-76b3-9fdd-7ab0b37e1102','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"joined","text":"This session is now a member of \"release\"."}}');
INSERT INTO "message" VALUES(5,'01a2b246-9b8c-74d3-803e-5d2e37734d4d','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"member-joined","text":"\"cy\" (47d6dbf4) joined \"release\"."}}');
INSERT INTO "message" VALUES(6,'01a2b246-9b8c-78b6-8034-63a3a11fc1c4','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"member-joined","text":"\"cy\" (47d6dbf4) joined \"release\"."}}');
INSERT INTO "message" VALUES(7,'01a2b246-9b8c-71ce-bc53-65b64f1e589e','347e18e4-7819-8070-a1a2-66502649113d',1798287301516,NULL,NULL,'{"notice":{"event":"joined","text":"This session is now a member of \"release\"."}}');
INSERT INTO "message" VALUES(8,'01a2b246-9d51-7c8f-a273-eb7dfdcd09af','347e18e4-7819-8070-a1a2-66502649113d',1798287301969,'3e8fba700e35a347f210062f06d9b7c7','cli-bo','{"letter":{"msgId":"01a2b246-9d51-7c8f-a273-eb7dfdcd09af","type":"progress","text":"half done","hop":0,"from":{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-bo","identityName":"old","name":"bo"},"collabName":"release","role":"member"}}');
INSERT INTO "message" VALUES(9,'01a2b246-9d64-7ed9-8924-769b004ff8d9','347e18e4-7819-8070-a1a2-66502649113d',1798287301988,NULL,NULL,'{"notice":{"event":"member-left","text":"\"cy\" (47d6dbf4) left \"release\"."}}');
INSERT INTO "message" VALUES(10,'01a2b246-9d64-7f81-9b2f-879f0ab5a4b9','347e18e4-7819-8070-a1a2-66502649113d',1798287301988,NULL,NULL,'{"notice":{"event":"member-left","text":"\"cy\" (47d6dbf4) left \"release\"."}}');
INSERT INTO "message" VALUES(11,'01a2b246-9d7c-730d-89e8-ecaa986ce616','347e18e4-7819-8070-a1a2-66502649113d',1798287302012,'3e8fba700e35a347f210062f06d9b7c7','cli-ann','{"letter":{"msgId":"01a2b246-9d7c-730d-89e8-ecaa986ce616","type":"reply","text":"迁移完成","hop":0,"from":{"instanceId":"3e8fba700e35a347f210062f06d9b7c7","sessionId":"cli-ann","identityName":"old","name":"ann"},"collabName":"release","role":"manager"}}');
INSERT INTO "message" VALUES(12,'01a2b246-9d89-7000-808c-1a232ddb3f48','347e18e4-7819-8070-a1a2-66502649113d',1798287302025,NULL,NULL,'{"notice":{"event":"invite","text":"\"ann\" on \"old\" (this station, fingerprint 3e8f-ba70-0e35) invites this session to the collab \"release\", about \"ship it\". Ask your user whether to accept.","call":{"tool":"ws_approve_invite","arguments":{"collabId":"347e18e4-7819-8070-a1a2-66502649113d","inviteId":"01a2b246-9d89-796e-9b9d-3197b094c69c","approve":true}}}}');
INSERT INTO "message" VALUES(13,'01a2b246-9d89-7095-9350-449243ac4784','347e18e4-7819-8070-a1a2-66502649113d',1798287302025,NULL,NULL,'{"notice":{"event":"invite","text":"\"ann\" on \"old\" (this station, fingerprint 3e8f-ba70-0e35) invites this session to the collab \"release\", about \"ship it\". Ask your user whether to accept.","call":{"tool":"ws_approve_invite","arguments":{"collabId":"347e18e4-7819-8070-a1a2-66502649113d","inviteId":"01a2b246-9d89-796e-9b9d-3197b094c69c","approve":true}}}}');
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
CREATE TABLE pending_ack (
    collab TEXT NOT NULL,
    msg_id TEXT NOT NULL,
    station TEXT NOT NULL,
    session TEXT NOT NULL,
    ack TEXT NOT NULL,
    PRIMARY KEY (collab, msg_id, station, session)
) WITHOUT ROWID;
CREATE TABLE receive_cursor (
    collab TEXT NOT NULL,
    station TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    cursor TEXT NOT NULL,
    PRIMARY KEY (collab, station, epoch)
) WITHOUT ROWID;
CREATE TABLE session (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    -- Past its grace. Its seats leave; its inbox stays.
    gone INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "session" VALUES('cli-ann','command','ann',0);
INSERT INTO "session" VALUES('cli-bo','command','bo',0);
INSERT INTO "session" VALUES('cli-cy','command','cy',0);
INSERT INTO "session" VALUES('cli-di','command','di',0);
CREATE TABLE session_alias (
    alias TEXT PRIMARY KEY,
    session TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE station (
    id TEXT PRIMARY KEY,
    trust TEXT NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE task (
    collab TEXT NOT NULL,
    id TEXT NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (collab, id)
);
CREATE INDEX message_by_id ON message (msg_id);
CREATE INDEX message_by_collab ON message (collab);
CREATE INDEX inbox_all ON inbox (session, cursor, collab);
CREATE INDEX inbox_unseen ON inbox (session, stage, cursor, urgency, collab) WHERE stage < 5;
CREATE INDEX inbox_unreported ON inbox (collab) WHERE unreported;
CREATE INDEX outbox_waiting ON outbox (station, collab, id, class) WHERE bounced IS NULL;
CREATE INDEX outbox_bounced ON outbox (collab) WHERE bounced IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',13);
COMMIT;
PRAGMA user_version = 1;
