# Every NVIDIA GPU of a host, behind HAProxy. It needs the NVIDIA Container Toolkit.
name: mattestream
include: [jobs.yaml]

services:
  proxy:
    extends: { file: parts.yaml, service: proxy }

  server:
    extends: { file: parts.yaml, service: cpu }
    image: mattestream:cuda
    build:
      target: cuda
    environment:
      MATTESTREAM_DEVICE: cuda
    scale: ${REPLICAS:-1}
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
