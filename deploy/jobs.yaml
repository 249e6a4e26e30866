# The state that the replicas of a stack share: the job files, and a Postgres that only they can reach.
services:
  database:
    image: postgres:18
    user: postgres
    command: [-c, max_connections=800] # about 12 for each of up to 64 replicas
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    network_mode: none # replicas connect through the socket, so there is no password to manage
    environment:
      POSTGRES_DB: mattestream
      POSTGRES_HOST_AUTH_METHOD: trust
    tmpfs: [/tmp]
    volumes: ["database:/var/lib/postgresql", "database-socket:/run/postgresql"]
    healthcheck: # over TCP, on which the image's temporary initialization server does not listen
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      start_period: 1m

volumes:
  jobs:
  database:
  database-socket:
