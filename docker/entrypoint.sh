# Runs `mattestream` with the container's arguments.

# The CANN base's own entry point does this, and ours replaces it.
cann=/usr/local/Ascend/ascend-toolkit/set_env.sh
if [ -f "$cann" ]; then source "$cann"; fi

# Models and kernels that the build could not supply are added here, and the root file system may be read-only.
rm -rf /tmp/mattestream.cache
cp -R /opt/mattestream/cache /tmp/mattestream.cache

# A server must not start ATC once it uses a chip. A model that fails here runs on the CPU, and the server logs why.
if [[ ${1:-} == serve && ${MATTESTREAM_DEVICE:-} == ascend* ]]; then
    trap 'exit 143' TERM # process 1 has no default signal handlers
    mattestream models --device ascend &
    wait $!
fi

exec mattestream "$@"
