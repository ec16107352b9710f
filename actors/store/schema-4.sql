-- When the janitor first found the collab ended.
ALTER TABLE collab ADD COLUMN ended INTEGER;
