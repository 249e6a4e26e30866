# Replicas on CPUs, behind HAProxy.
name: mattestream
include: [jobs.yaml]

services:
  proxy:
    extends: { file: parts.yaml, service: proxy }

  server:
    extends: { file: parts.yaml, service: cpu }
    scale: ${REPLICAS:-2}
