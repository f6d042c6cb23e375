"""Validates a trajectory with Harbor's own models: atif.py CACHE TRAJECTORY.

Harbor needs Python 3.12 and many packages. Its trajectory models need only pydantic,
so only they are unpacked.
"""

import fcntl
import pathlib
import shutil
import subprocess
import sys
import zipfile

HARBOR, PYDANTIC = "harbor==0.26.0", "pydantic==2.12.5"


def pip(*words):
    subprocess.run(
        [sys.executable, "-m", "pip", *words, "--quiet", "--disable-pip-version-check"], check=True
    )


def install(folder):
    scratch = folder.with_name("atif-scratch")
    shutil.rmtree(scratch, ignore_errors=True)
    pip("install", PYDANTIC, "--no-compile", "--target", scratch)
    pip(
        "download",
        HARBOR,
        "--no-deps",
        "--only-binary=:all:",
        "--python-version=3.12",
        "--dest",
        scratch,
    )
    with zipfile.ZipFile(next(scratch.glob("harbor-*.whl"))) as wheel:
        wheel.extractall(
            scratch,
            [name for name in wheel.namelist() if name.startswith("harbor/models/trajectories/")],
        )
    scratch.rename(folder)


def main(cache, trajectory):
    folder = cache / f"{HARBOR}-{PYDANTIC}-{sys.implementation.cache_tag}"
    with (cache / "atif.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            install(folder)
    sys.path.insert(0, str(folder))
    from harbor.models.trajectories.trajectory import Trajectory

    Trajectory.model_validate_json(trajectory.read_bytes())


main(*map(pathlib.Path, sys.argv[1:]))
