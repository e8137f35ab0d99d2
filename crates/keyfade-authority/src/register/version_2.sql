-- Turns a register of version 1 into version 2. A new register is made as version 1 first.

-- One row for each enrolled device.
CREATE TABLE credentials (
    identity TEXT NOT NULL REFERENCES members,
    digest BLOB NOT NULL,
    -- An invitation that was made after this enrolment voids it, when that is used.
    is_superseded INTEGER NOT NULL,
    PRIMARY KEY (identity, digest)
) STRICT, WITHOUT ROWID;
INSERT INTO credentials SELECT identity, credential, 1 FROM members WHERE credential NOT NULL;
ALTER TABLE members DROP COLUMN credential;

-- The member is revoked only because it was missing from a list.
ALTER TABLE members ADD COLUMN has_left INTEGER NOT NULL DEFAULT 0;
-- Using the invitation keeps the member's other credentials.
ALTER TABLE invitations ADD COLUMN adds_device INTEGER NOT NULL DEFAULT 0;

-- With these, a sync reads the members and their invitations in order, and never the tables.
DROP INDEX invitations_by_identity;
CREATE INDEX invitations_by_identity ON invitations (identity, used_at, expires_at);
CREATE INDEX standings ON members (identity, revoked_at, has_left);

-- It has one row.
CREATE TABLE state (
    -- Counts the changes to who may fetch. The file `serial` has a copy.
    serial INTEGER NOT NULL,
    -- How many master keys the authority had at the last of them.
    master_keys INTEGER NOT NULL,
    -- That of authority.pub, in case the file is lost.
    edition BLOB
) STRICT;

PRAGMA user_version = 2;
