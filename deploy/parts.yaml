# The services that the compose files extend.
x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  proxy:
    <<: *confined
    image: haproxy:2.6
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    environment:
      HAS_API_KEY: ${MATTESTREAM_API_KEY:+yes}
      HAS_ALLOWED_HOSTS: ${MATTESTREAM_ALLOWED_HOSTS:+yes}
    ulimits:
      nofile: 65536 # HAProxy derives its connection limit from this

  cpu:
    <<: *confined
    image: mattestream:cpu
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: [DOWNLOAD_MODELS]
    env_file:
      - { path: .env, required: false } # any other setting
    environment:
      MATTESTREAM_API_KEY: ${MATTESTREAM_API_KEY:-}
      MATTESTREAM_ALLOWED_HOSTS: ${MATTESTREAM_ALLOWED_HOSTS:-}
      # Replicas publish no port, and the proxy leaves loopback only with compose.public.yaml, which requires a key.
      MATTESTREAM_ALLOW_ANONYMOUS: "true"
      MATTESTREAM_DATA_DIRECTORY: /var/lib/mattestream
      MATTESTREAM_DATABASE_URL: ${MATTESTREAM_DATABASE_URL:-postgresql://postgres@/mattestream?host=/run/postgresql}
      MATTESTREAM_DEVICE: cpu
      MATTESTREAM_DRAIN_DELAY: 5
      # Replicas share the host, so each must not start a process for every core of it.
      MATTESTREAM_PROCESSES: ${MATTESTREAM_PROCESSES-1}
    cpus: ${REPLICA_CPUS:-0} # 0 is unlimited
    mem_limit: ${REPLICA_MEMORY:-0}
    stop_grace_period: 620s # the drain's delay and timeout, and a margin
    volumes:
      - /tmp # on disk, since uploaded videos wait here
      - jobs:/var/lib/mattestream
      - database-socket:/run/postgresql
    networks:
      default:
        aliases: [replica] # the name that HAProxy looks up
    depends_on:
      proxy: { condition: service_started } # so that `down` drains the replicas while the proxy still runs
      database: { condition: service_healthy }

  # Lacks only its chips.
  ascend:
    extends: cpu
    image: mattestream:ascend
    build:
      args:
        BASE: ${CANN_BASE:-ascendai/cann:9.0.1-310p-ubuntu22.04-py3.12}
    environment:
      MATTESTREAM_DEVICE: ascend
      ASCEND_CACHE_PATH: /var/cache/ascend
    healthcheck:
      start_period: 2h # the first start compiles the models
    group_add: ["${ASCEND_GID:-1000}"]
    devices: [/dev/davinci_manager, /dev/devmm_svm, /dev/hisi_hdc]
    volumes:
      - compiled-models:/var/cache/ascend
      - /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64:ro
      - /usr/local/Ascend/driver/version.info:/usr/local/Ascend/driver/version.info:ro
      - /etc/ascend_install.info:/etc/ascend_install.info:ro
      - /usr/local/dcmi:/usr/local/dcmi:ro
      - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
