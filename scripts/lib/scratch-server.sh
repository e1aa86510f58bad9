# shellcheck shell=bash
# Gives a script a folder, $scratch, and a server on free ports. Both go when the script ends.

scratch=$(mktemp -d)
trap 'kill -9 "${server:-}" 2>/dev/null || true; rm -rf "$scratch"' EXIT

# Usage: start_server DATA_DIR. Sets $server, $url and $resp_port.
start_server() {
  local ready
  rm -f "$scratch/ready" && mkfifo "$scratch/ready"
  build/bloomsrv --port 0 --resp-port 0 --data-dir "$1" >"$scratch/ready" 2>"$scratch/log" &
  server=$!
  disown
  read -r ready <"$scratch/ready"
  export url=${ready##* }
  resp_port=$(sed -n 's/.*Redis protocol on .*://p' "$scratch/log")
}

cli() { redis-cli -p "$resp_port" "$@"; }
