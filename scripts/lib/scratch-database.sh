# shellcheck shell=bash
# A throwaway PostgreSQL. It asks for no password, so it has only a socket in its private folder.

database_folder=$(mktemp -d)
export database_url="postgresql://demo@:5432/postgres?host=$database_folder"

pg() { scripts/lib/pg "$database_folder" "$@"; }

start_database() {
  pg initdb -D data --username demo --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
  pg pg_ctl --silent -D data --log log start -o "-c listen_addresses= -k $database_folder -p 5432"
}

stop_database() {
  pg pg_ctl --silent -D data stop -m immediate 2>/dev/null || true
  rm -rf "$database_folder"
}
