"""Measures what the engine stores for a sweep of a CLI over tasks whose images all differ."""

from __future__ import annotations

import json
import secrets
from contextlib import suppress
from typing import Any, Iterator

import workload
from context import Context
from findings import BenchError, Finding, mb

IMAGES = 5


def disk(context: Context) -> Iterator[Finding]:
    sandbox, engine, tasks = context.sandbox, context.engine, []
    sandbox.build(sandbox.task)
    for number in range(IMAGES):
        recipe = f"FROM {context.image}\nRUN echo {secrets.token_hex(8)} >/mark\n"
        folder = workload.write(context.scratch / f"image-{number}", {"Dockerfile": recipe})
        tasks.append(str(workload.native_task(folder, {"dockerfile": "Dockerfile"})))
    tool = {"name": "Bash", "input": {"command": workload.CHANGE}}
    script = sandbox.script([{"tools": [tool]}, {"text": "Done."}])
    plan: dict[str, object] = {"tasks": tasks, "agents": [{"name": "cli", "script": str(script)}]}

    before = engine.request_json("GET", "/system/df")
    run, succeeded = sandbox.try_sweep(plan, 2)
    after = engine.request_json("GET", "/system/df")
    summaries = context.scratch.glob("*/image-*/cli/1/run_summary.json")
    images = {json.loads(path.read_text())["task_image_id"] for path in summaries}
    made = remove_built_on(context, images - {None})
    if succeeded != IMAGES or len(images) != IMAGES:
        raise BenchError(f"{succeeded} trials succeeded, on {len(images)} images:\n{run.output}")

    base = engine.request_json("GET", f"/images/{context.image}/json")["Size"]
    # An image's size includes its parents', so the largest says what one task costs.
    each = max(image["Size"] for image in after["Images"] if image["Id"] in made) - base
    new_copies = cli_volumes(after).keys() - cli_volumes(before).keys()
    cli = max(cli_volumes(after).values())
    yield Finding(
        f"disk for Claude Code on {IMAGES} new task images",
        f"{mb(each)} an image; {len(new_copies)} more copies of the CLI",
        f"its one volume {mb(cli)}",
        f"{each / cli:.1%} of a copy each",
        "the CLI stored once",
        not new_copies and each < cli / 10,
        {"bytes_an_image": each, "cli_bytes": cli, "new_volumes": sorted(new_copies)},
    )


def cli_volumes(usage: Any) -> dict[str, int]:
    sizes = {volume["Name"]: volume["UsageData"]["Size"] for volume in usage["Volumes"] or []}
    return {name: size for name, size in sizes.items() if name.startswith("sandbox-cli-")}


def remove_built_on(context: Context, task_images: set[str]) -> set[str]:
    """Removes these images and those that hold their last layer, and gives the ids of all."""
    engine = context.engine

    def layers(image: str) -> Any:
        return engine.request_json("GET", f"/images/{image}/json")["RootFS"]["Layers"]

    marks = {layers(image)[-1] for image in task_images}
    made = {
        image["Id"]
        for image in engine.request_json("GET", "/images/json")
        if marks & {*layers(image["Id"])}
    }
    for image in sorted(made, key=lambda image: -len(layers(image))):
        # One may have gone with its child.
        with suppress(BenchError):
            engine.send("DELETE", f"/images/{image}?force=1")
    return made
