#include "cluster/schema.hpp"

#include <format>

#include "operations/identity.hpp"

namespace bloomsrv::cluster {
namespace {

// Raising the version stops replicas that would not understand the tables or their formats.
constexpr int schema_version = 3;

// Storage is EXTERNAL because hashes and filters do not compress. `vacuum_truncate` is off because
// truncation locks out every replica. The head is therefore read by its key, which stays fast if a
// long transaction has bloated the table. `freshness_ms` is unused since version 2.
constexpr const char* tables_of_version_1 = R"(
CREATE TABLE bloomsrv.head (
  version int NOT NULL,
  freshness_ms int NOT NULL,
  seed int8 NOT NULL,
  first_max_memory int8 NOT NULL,
  position int8 NOT NULL DEFAULT 0,
  checksum bytea NOT NULL,
  bytes int8 NOT NULL DEFAULT 0,
  snapshot_folder int8 NOT NULL DEFAULT 0,
  snapshot_position int8 NOT NULL DEFAULT 0,
  snapshot_checksum bytea NOT NULL,
  snapshot_bytes int8 NOT NULL DEFAULT 0,
  snapshot_memory int8 NOT NULL DEFAULT 0,
  is_only_row bool PRIMARY KEY DEFAULT true CHECK (is_only_row)
) WITH (vacuum_truncate = false);

CREATE TABLE bloomsrv.journal (
  position int8 PRIMARY KEY,
  id uuid NOT NULL,
  previous bytea NOT NULL,
  checksum bytea NOT NULL,
  time int8 NOT NULL,
  start int8 NOT NULL,
  payload bytea NOT NULL
) WITH (vacuum_truncate = false);
ALTER TABLE bloomsrv.journal ALTER payload SET STORAGE EXTERNAL;

CREATE TABLE bloomsrv.folders (
  id int8 PRIMARY KEY,
  is_import bool NOT NULL,
  is_whole bool NOT NULL DEFAULT false,
  position int8,
  changed timestamptz NOT NULL DEFAULT now()
) WITH (vacuum_truncate = false);

CREATE TABLE bloomsrv.chunks (
  folder int8 REFERENCES bloomsrv.folders ON DELETE CASCADE,
  name text,
  start int8,
  bytes bytea NOT NULL,
  PRIMARY KEY (folder, name, start)
) WITH (vacuum_truncate = false);
ALTER TABLE bloomsrv.chunks ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE bloomsrv.pulses (slot int PRIMARY KEY);
INSERT INTO bloomsrv.pulses SELECT generate_series(0, 255);

CREATE FUNCTION bloomsrv.now() RETURNS int8 LANGUAGE sql
AS 'SELECT floor(1000 * extract(epoch FROM clock_timestamp()))::int8';

-- Whether the position `place` with `place_checksum` is the head or has a successor in the journal.
CREATE FUNCTION bloomsrv.leads_on(place int8, place_checksum bytea) RETURNS bool
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM bloomsrv.head h
                  WHERE is_only_row AND h.position = place AND h.checksum = place_checksum)
      OR EXISTS (SELECT FROM bloomsrv.journal j WHERE j.position = place + 1 AND j.previous = place_checksum);
END $$;

-- Appends a frame unless an earlier attempt did. The row lock makes positions follow commit order.
CREATE FUNCTION bloomsrv.append(place int8, place_checksum bytea, entry uuid, records bytea,
                                size int8, imports int8[], OUT head bloomsrv.head, OUT has_entry bool)
LANGUAGE plpgsql AS $$
DECLARE
  before bloomsrv.head;
  is_repeat bool;
BEGIN
  SELECT * INTO STRICT before FROM bloomsrv.head WHERE is_only_row FOR UPDATE;
  head := before;
  SELECT bloomsrv.leads_on(place, place_checksum),
         EXISTS (SELECT FROM bloomsrv.journal j WHERE j.position > place AND j.id = entry)
    INTO has_entry, is_repeat;
  IF is_repeat OR NOT has_entry THEN
    RETURN;
  END IF;
  UPDATE bloomsrv.head h
     SET position = h.position + 1, checksum = sha256(h.checksum || uuid_send(entry)), bytes = h.bytes + size
   WHERE is_only_row
  RETURNING h.* INTO head;
  INSERT INTO bloomsrv.journal
  VALUES (head.position, entry, before.checksum, head.checksum, bloomsrv.now(), before.bytes, records);
  FOR i IN 1 .. cardinality(imports) LOOP
    UPDATE bloomsrv.folders f SET position = before.position + 1 WHERE f.id = imports[i] AND f.is_whole;
    IF NOT FOUND THEN
      RAISE 'an import was lost before it reached the journal';
    END IF;
  END LOOP;
END $$;
)";

// REQUIRES: no replica of version 1 is running. Such a replica reads from memory without a lease.
constexpr const char* upgrade_to_version_2 = R"(
CREATE TABLE bloomsrv.leases (
  id int8 PRIMARY KEY,
  microseconds int8 NOT NULL
) WITH (vacuum_truncate = false);

CREATE TABLE bloomsrv.announcements (
  id int8 PRIMARY KEY,
  replica int8 NOT NULL,
  record bytea NOT NULL,
  until timestamptz NOT NULL
) WITH (vacuum_truncate = false);

-- The head's lock orders each frame either before a new lease, whose holder then reads the frame,
-- or after the lease, which the frame's writer then sees.
CREATE FUNCTION bloomsrv.set_lease(lease int8, length int8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF length = 0 THEN
    DELETE FROM bloomsrv.leases WHERE id = lease;
  ELSIF NOT EXISTS (SELECT FROM bloomsrv.leases WHERE id = lease AND microseconds = length) THEN
    PERFORM FROM bloomsrv.head WHERE is_only_row FOR UPDATE;
    INSERT INTO bloomsrv.leases VALUES (lease, length)
        ON CONFLICT (id) DO UPDATE SET microseconds = length;
  END IF;
END $$;

-- The result changes after a restore or a failover, either of which can lose active leases.
CREATE FUNCTION bloomsrv.origin() RETURNS text LANGUAGE sql STABLE AS $$
  SELECT pg_relation_filenode('bloomsrv.leases')::text || ' '
      || extract(epoch FROM pg_postmaster_start_time())::text $$;
CREATE TABLE bloomsrv.origins AS SELECT bloomsrv.origin();
-- A table with no key could not be deleted from if the database publishes all its tables.
ALTER TABLE bloomsrv.origins REPLICA IDENTITY FULL;

-- After the origin has changed, a placeholder lease covers the leases that may have been lost.
CREATE FUNCTION bloomsrv.other_lease(own int8, longest int8) RETURNS int8 LANGUAGE plpgsql AS $$
DECLARE
  is_known bool;
  length int8;
BEGIN
  SELECT EXISTS (SELECT FROM bloomsrv.origins WHERE origin = bloomsrv.origin()),
         (SELECT max(microseconds) FROM bloomsrv.leases WHERE id <> own)
    INTO is_known, length;
  IF is_known THEN
    RETURN length;
  END IF;
  -- The ids of real leases are odd.
  INSERT INTO bloomsrv.leases VALUES (own - 1, longest) ON CONFLICT DO NOTHING;
  DELETE FROM bloomsrv.origins WHERE ctid IN (SELECT ctid FROM bloomsrv.origins FOR UPDATE SKIP LOCKED);
  INSERT INTO bloomsrv.origins SELECT bloomsrv.origin();
  RETURN longest;
END $$;

UPDATE bloomsrv.head SET version = 2;
)";

// A snapshot that a replica of version 2 finishes after the upgrade would lack the filters'
// mutation counts. That replica does not set the new column, so the constraint rejects its
// snapshot.
constexpr const char* upgrade_to_version_3 = R"(
ALTER TABLE bloomsrv.head ADD published_folder int8 NOT NULL DEFAULT 0;
UPDATE bloomsrv.head SET version = 3, published_folder = snapshot_folder;
ALTER TABLE bloomsrv.head ADD CHECK (published_folder = snapshot_folder);
)";

}  // namespace

void create_schema(postgres::Connection& connection, const ClusterOptions& options) {
  const auto exists = [&](const char* expression) {
    return connection.query(std::format("SELECT {} IS NOT NULL", expression)).get_integer(0) != 0;
  };
  const auto read_version = [&] {
    return exists("to_regclass('bloomsrv.head')")
               ? connection.query("SELECT version FROM bloomsrv.head").get_integer(0)
               : 0;
  };
  if (read_version() >= schema_version) return;
  connection.query("SELECT pg_advisory_lock($1)", {schema_lock});
  connection.execute("BEGIN");
  if (read_version() == 0) {
    // A schema that an administrator created beforehand spares the role the CREATE privilege.
    if (!exists("to_regnamespace('bloomsrv')")) connection.execute("CREATE SCHEMA bloomsrv");
    connection.execute(tables_of_version_1);
    connection.query(
        "INSERT INTO bloomsrv.head (version, freshness_ms, seed, first_max_memory, checksum, "
        "snapshot_checksum) VALUES (1, 0, $1, $2, uuid_send($3), uuid_send($3))",
        {static_cast<std::int64_t>(engine::make_random_seed()),
         static_cast<std::int64_t>(options.max_memory),
         engine::format_id(engine::make_random_id())});
  }
  if (read_version() == 1) connection.execute(upgrade_to_version_2);
  if (read_version() == 2) connection.execute(upgrade_to_version_3);
  connection.execute("COMMIT");
  connection.query("SELECT pg_advisory_unlock($1)", {schema_lock});
}

void require_schema_version(std::int64_t version) {
  if (version == schema_version) return;
  throw std::runtime_error(
      std::format("the schema bloomsrv has version {}; if that is newer, run the release that "
                  "made it. If an older database was restored, restart this replica",
                  version));
}

std::string format_session_name(std::int64_t replica_id) {
  return std::format("bloomsrv replica {:016x}", static_cast<std::uint64_t>(replica_id));
}

}  // namespace bloomsrv::cluster
