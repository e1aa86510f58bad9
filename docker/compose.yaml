# docker compose up                       one server on 127.0.0.1:3000
# docker compose --profile demo up        and the two-tier lookup on 127.0.0.1:3001
# docker compose --profile cluster up     and three replicas behind 127.0.0.1:3002
name: bloomsrv

x-server: &server
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m

# These databases publish no port, and their passwords are for trying things out.
x-postgres: &postgres
  image: postgres:15
  environment:
    POSTGRES_PASSWORD: example
  healthcheck:
    # Over TCP, which opens only once the set-up has ended.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 2s
    start_period: 2m

services:
  bloomsrv:
    <<: *server
    restart: unless-stopped
    environment: [BLOOMSRV_TOKEN, BLOOMSRV_READ_TOKEN]
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["data:/data"]

  demo-database:
    <<: *postgres
    profiles: [demo]
    volumes: ["./demo.sql:/docker-entrypoint-initdb.d/demo.sql:ro"]

  demo-trigger:
    <<: *server
    profiles: [demo]
    command: [source, install]
    environment: &demo
      BLOOMSRV_SOURCE_URL: postgresql://postgres:example@demo-database/postgres
    depends_on:
      demo-database: { condition: service_healthy }

  demo:
    <<: *server
    profiles: [demo]
    command: [--in-memory, "--register-columns=username,name"]
    environment: *demo
    ports: ["127.0.0.1:3001:3000"]
    depends_on:
      demo-trigger: { condition: service_completed_successfully }

  cluster-database:
    <<: *postgres
    profiles: [cluster]
    volumes: ["cluster:/var/lib/postgresql/data"]

  replica:
    <<: *server
    profiles: [cluster]
    restart: unless-stopped
    mem_limit: 1g
    deploy: { replicas: 3 }
    environment:
      - BLOOMSRV_CLUSTER_URL=postgresql://postgres:example@cluster-database/postgres
      - BLOOMSRV_TOKEN
      - BLOOMSRV_READ_TOKEN
    depends_on:
      cluster-database: { condition: service_healthy }

  balancer:
    image: haproxy:2.8
    profiles: [cluster]
    read_only: true
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:3002:3000"]
    depends_on: [replica]

volumes:
  data:
  cluster:
