-- A managed collab's id no longer follows from the station that governs it, and an invitation may
-- come from any station that does.
UPDATE collab SET state = json_set(
    state,
    '$.managed.id', id,
    '$.managed.birth',
    json_object('origin', state ->> '$.managed.home', 'nonce', state ->> '$.managed.nonce'),
    '$.managed.offers',
    json((SELECT json_group_array(json_set(value, '$.station', state ->> '$.managed.home'))
          FROM json_each(state, '$.managed.offers')))
) WHERE CASE WHEN json_valid(state) THEN state -> '$.managed' IS NOT NULL END;

-- Its seats turn dormant when their sessions close, so their mail waits.
ALTER TABLE collab ADD COLUMN lasting INTEGER NOT NULL DEFAULT 0;

-- For a member's mail to the manager: the term that it was last sent in, and its collab for as long
-- as it would be sent again to a new manager.
ALTER TABLE delivery ADD COLUMN term INTEGER;
ALTER TABLE delivery ADD COLUMN follows TEXT;
CREATE INDEX delivery_following ON delivery (follows, message)
    WHERE follows IS NOT NULL AND stage < 2;

-- The columns are those of Node in log/node.rs.
CREATE TABLE log_entry (
    collab TEXT NOT NULL,
    arrival INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE,
    depth INTEGER NOT NULL,
    covers INTEGER NOT NULL,
    marks BLOB NOT NULL,
    is_head INTEGER NOT NULL,
    -- The posts that had arrived with it.
    posts INTEGER NOT NULL,
    -- When it was written, by this station's clock.
    written INTEGER NOT NULL,
    -- Set for a post.
    msg_id TEXT,
    signed TEXT NOT NULL,
    PRIMARY KEY (collab, arrival)
);
CREATE INDEX log_heads ON log_entry (collab) WHERE is_head;
CREATE INDEX log_posts ON log_entry (collab, depth, id, arrival) WHERE msg_id IS NOT NULL;
CREATE INDEX log_by_msg_id ON log_entry (msg_id) WHERE msg_id IS NOT NULL;
