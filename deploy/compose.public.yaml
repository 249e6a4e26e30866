# Add this to any stack to publish it beyond loopback.
x-refuse-without: ${MATTESTREAM_API_KEY:?a port beyond loopback needs an API key}

services:
  proxy:
    ports: !override ["${PORT:-8000}:8000"]
