#!/usr/bin/env bash
# Makes the local image sandbox-base:local (Debian 12 with Python), which the demo and the tests
# pass as --base-image. Works where no image can be pulled, as long as apt reaches Debian.
set -euo pipefail

image=sandbox-base:local
parent=debian:bookworm-slim
packages=(python3 python3-pip python-is-python3 ca-certificates procps curl git)

say() { echo "base image: $*" >&2; }
fail() { say "$*"; exit 1; }
installed() { command -v "$1" >/dev/null; }
have_image() { docker image inspect "$1" >/dev/null 2>&1; }

build_on_parent() {
    say "building $image on $parent"
    docker build --tag "$image" - <<DOCKERFILE
FROM $parent
RUN apt-get update \\
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${packages[*]} \\
 && rm -rf /var/lib/apt/lists/*
DOCKERFILE
}

require_mmdebstrap() {
    installed mmdebstrap && return
    installed apt-get || fail "cannot pull $parent, and mmdebstrap is missing. Install it, or run: docker pull $parent"
    [ "$(id -u)" = 0 ] ||
        fail "cannot pull $parent, and mmdebstrap is missing. Run: sudo apt-get install mmdebstrap debian-archive-keyring"
    say "installing mmdebstrap"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq mmdebstrap debian-archive-keyring
}

bootstrap() {
    require_mmdebstrap
    say "cannot pull $parent, so making $image from Debian's packages (about a minute)"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    # Goes through a file, because a pipe would import and tag half an image if mmdebstrap failed.
    mmdebstrap --variant=minbase --include="${packages[*]}" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        bookworm >"$scratch/base.tar" 2>"$scratch/log" ||
        { tail -n 30 "$scratch/log" >&2; fail "mmdebstrap failed"; }
    docker import --change 'CMD ["bash"]' \
        --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
        "$scratch/base.tar" "$image" >/dev/null
}

installed docker || fail "the docker command is missing. Install Docker Engine or Docker Desktop."
have_image "$image" && exit 0
docker version >/dev/null || fail "the Docker engine does not answer. Start it, or set DOCKER_HOST."

# A second run waits for the first. Without flock (macOS) both build, and either result is whole.
if installed flock; then
    exec 9>>"${TMPDIR:-/tmp}/sandbox-base-image.$(id -u).lock"
    flock --nonblock 9 || { say "waiting for another build of $image"; flock 9; }
    have_image "$image" && exit 0
fi

if have_image "$parent" || docker pull --quiet "$parent" >/dev/null 2>&1; then
    build_on_parent
else
    bootstrap
fi
say "$image is ready"
