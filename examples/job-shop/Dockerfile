FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends gcc libc6-dev \
 && rm -rf /var/lib/apt/lists/*
# Built here, so that it belongs to root and no solution can replace it.
COPY judge/ /usr/src/judge/
RUN gcc -O2 -Wall -Wextra -o /usr/local/bin/job-shop-judge /usr/src/judge/*.c
