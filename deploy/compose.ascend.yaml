# One chip of an Atlas host, behind HAProxy. replica-per-chip.sh prints a file for several chips.
# The driver claims every chip whose node a container can see, and fails if another container holds one of them.
name: mattestream
include: [jobs.yaml]

services:
  proxy:
    extends: { file: parts.yaml, service: proxy }

  server:
    extends: { file: parts.yaml, service: ascend }
    devices: ["/dev/davinci${ASCEND_CHIP:-0}"]

volumes:
  compiled-models:
