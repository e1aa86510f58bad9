CREATE TABLE users (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  username text NOT NULL UNIQUE,
  name text
);
INSERT INTO users (username, name)
  SELECT 'user_' || n, 'User ' || n FROM generate_series(1, 1000000) n;
ANALYZE users;
