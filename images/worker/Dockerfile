# A worker for Kubernetes: sandbox, and the engine that runs beside it. `make worker-image` builds it.
# The base needs a glibc at least as new as that of the machine that built the binary.
ARG BASE=debian:bookworm-slim
FROM $BASE
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates docker.io tini \
    && rm -rf /var/lib/apt/lists/*
COPY sandbox /usr/local/bin/sandbox
ENTRYPOINT ["tini", "--"]
