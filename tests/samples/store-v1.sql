CREATE TABLE toolwire_store (one INTEGER PRIMARY KEY, version INTEGER NOT NULL, identity TEXT NOT NULL);
CREATE TABLE toolwire_calls (id TEXT PRIMARY KEY, state TEXT NOT NULL, owner TEXT NOT NULL, deadline FLOAT NOT NULL, kept_since FLOAT NOT NULL, runs INTEGER NOT NULL, result BLOB, envelope BLOB, trace TEXT, owed_to TEXT, decision TEXT, decided_by TEXT, decided_at FLOAT);
CREATE INDEX toolwire_calls_age ON toolwire_calls (kept_since);
CREATE INDEX toolwire_calls_owed ON toolwire_calls (owed_to) WHERE owed_to IS NOT NULL;
INSERT INTO toolwire_store VALUES (1, 1, '5a0c0c1d9e7b4f6a8d3e2b1c0f9a8b7c');
INSERT INTO toolwire_calls VALUES ('finished', 'done', 'owner1', 1767225615, 1767225600, 1, CAST('{"outcome":"ok"}' AS BLOB), NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO toolwire_calls VALUES ('039cc1d88e37e182c655f8ee647ee40c', 'held', 'owner2', 4102444800, 1767225600, 0, NULL, CAST('{"v":1,"kind":"call","id":"039cc1d88e37e182c655f8ee647ee40c","stream":"req-42","choice":0,"index":0,"status":"ok","dialect":"openai-chat","sequenced":true,"validated":true,"call":{"id":"call_1","name":"pay","arguments":{"cents":125000}},"diagnostics":[]}' AS BLOB), '{}', 'tool-results', NULL, NULL, NULL);
