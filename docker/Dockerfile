# Every image. On a plain Python base this is the CPU image, and on the vendor's CANN base the Ascend image.
# `--target cuda` adds the extra `cuda` to it.
ARG BASE=python:3.14-slim-bookworm
FROM ${BASE} AS base

# The Ascend driver's device nodes belong to this group.
RUN groupadd --non-unique --gid 1000 HwHiAiUser \
 && useradd --uid 10001 --gid 1000 --home-dir /tmp --no-create-home mattestream \
 && install -d -o 10001 -g 1000 -m 700 /var/lib/mattestream /var/cache/ascend

WORKDIR /opt/mattestream
ENV PATH=/opt/mattestream/venv/bin:${PATH}
COPY requirements.txt source/
RUN python3 -m venv venv && pip install --no-cache-dir --only-binary :all: -r source/requirements.txt
COPY . source/
RUN pip install --no-cache-dir --no-deps ./source

# Fill the caches where they will be used, then put them aside for entrypoint.sh.
ENV XDG_CACHE_HOME=/tmp/mattestream.cache NUMBA_CACHE_DIR=/tmp/mattestream.cache/numba
ARG DOWNLOAD_MODELS=yes
RUN if [ "$DOWNLOAD_MODELS" = yes ]; then mattestream models; fi \
 && python -c "from mattestream import Engine; from mattestream.warmup import warm_up; \
warm_up(Engine(device='cpu'))" \
 && mv "$XDG_CACHE_HOME" cache && chmod -R a+rX cache source

USER 10001:1000
# The server does not start on this address without MATTESTREAM_API_KEY or MATTESTREAM_ALLOW_ANONYMOUS.
ENV HOME=/tmp MATTESTREAM_HOST=0.0.0.0 MATTESTREAM_PORT=8000
ENV MATTESTREAM_DATA_DIRECTORY=/var/lib/mattestream
VOLUME /var/lib/mattestream
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD python -c "import http.client as h; c = h.HTTPConnection('127.0.0.1', $MATTESTREAM_PORT); \
c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["bash", "/opt/mattestream/source/docker/entrypoint.sh"]
CMD ["serve"]

FROM base AS cuda
USER root
# Triton compiles its launchers with a C compiler. The wheels bring CUDA's libraries, and the host its driver.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists \
 && pip install --no-cache-dir --only-binary :all: -r source/requirements-cuda.txt
USER 10001:1000
ENV MATTESTREAM_DEVICE=cuda TRITON_CACHE_DIR=/tmp/mattestream.cache/triton

# The last stage is the default target.
FROM base
