#!/bin/sh
# Prints a compose file, to be saved in this directory, with one replica for each device node that is named.
# With --pool first, one replica shares its sessions among all of them.
set -eu
is_pool=false
if [ "${1:-}" = --pool ]; then is_pool=true && shift; fi
: "${1:?name the chips, as in /dev/davinci[0-9]*}"

print_service() {
    printf '\n  %s:\n    extends: { file: parts.yaml, service: ascend }\n    devices:\n' "$1"
    shift
    printf '      - %s\n' "$@"
}

cat <<END
name: mattestream
include: [jobs.yaml]

volumes:
  compiled-models:

services:
  proxy:
    extends: { file: parts.yaml, service: proxy }
END
if $is_pool; then
    print_service server "$@"
else
    for node; do print_service "${node##*/}" "$node"; done
fi
