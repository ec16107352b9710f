-- The memory reads its entries without passing over a forum's posts.
CREATE INDEX log_beside_posts ON log_entry (collab, arrival) WHERE msg_id IS NULL;
