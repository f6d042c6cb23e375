"""Measures the floor: the engine calls that a trial cannot avoid, made in sequence.

Those are two containers, an agent that does nothing, and three scorings of two Python processes
each. Nothing is uploaded, mounted or stored.
"""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Iterator

from engine import Engine
from findings import BenchError
from workload import SEED


@contextmanager
def container(engine: Engine, image: str) -> Iterator[str]:
    host = {
        "NetworkMode": "none",
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "LogConfig": {"Type": "none"},
    }
    request = {"Image": image, "Cmd": ["sleep", "600"], "User": "1000", "NetworkDisabled": True}
    name = engine.request_json("POST", "/containers/create", {**request, "HostConfig": host})["Id"]
    try:
        engine.send("POST", f"/containers/{name}/start")
        yield name
    finally:
        engine.send("DELETE", f"/containers/{name}?force=1")


def expect(printed: str, expected: str) -> None:
    if printed.strip() != expected:
        raise BenchError(f"a step of the floor printed {printed!r} in place of {expected!r}")


def score(engine: Engine, name: str) -> None:
    answer = engine.execute(name, "python3", "-c", f"{SEED}print(answer())")
    expect(answer, "1")
    expect(engine.execute(name, "python3", "-c", f"print(float({answer}))"), "1.0")


def trial(engine: Engine, image: str) -> float:
    began = time.monotonic()
    with container(engine, image) as name:
        score(engine, name)
        expect(engine.execute(name, "echo", "done"), "done")
        score(engine, name)
    with container(engine, image) as name:
        score(engine, name)
    return time.monotonic() - began


def sweep(engine: Engine, image: str, trials: int, jobs: int) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda _: trial(engine, image), range(trials)))
    return time.monotonic() - began
