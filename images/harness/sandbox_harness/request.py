"""Parses the request that starts a scoring."""

from __future__ import annotations

import json
import os


class Request:
    """Holds the fields of one line of JSON. A malformed line raises ValueError."""

    def __init__(self, line: bytes) -> None:
        self.line = line
        try:
            fields = json.loads(line)
            self.evaluator: str = os.path.abspath(fields["evaluator"])
            self.solution: str = os.path.abspath(fields["solution"])
            # This folder is the scorer's own, and holds `bin/sandbox-run` and the notes' socket.
            self.scratch: str = fields["scratch"]
            # An adapter calls a scorer that was written for another tool.
            self.adapter: dict[str, object] | None = fields.get("adapter")
            # This is where a scorer that may write beside the solution gets a copy of it.
            self.checkout: str | None = fields.get("checkout")
            # The scorer needs one of these programs, if any are named.
            self.programs: list[str] = fields.get("programs") or []
            self.seed: str | None = fields.get("seed")
            self.metric: str = fields.get("metric", "combined_score")
            # The seed is scored before the metric is chosen, and `score` may turn out to be it.
            self.metric_is_open: bool = fields.get("metric_is_open", False)
            self.minimizes: bool = fields.get("direction") == "minimize"
            # The seal is the socket and the uid of the solution's process. None turns sealing off.
            seal = fields.get("seal")
            self.seal: tuple[str, int] | None = seal and (seal["socket"], seal["uid"])
            # A timed task's calls are recorded in this file, and the supervisor is not watched.
            is_timed = seal and fields.get("timed", False)
            self.ledger = os.path.join(self.scratch, "calls") if is_timed else None
            self.supervisor: int | None = seal and seal.get("supervisor")
            self.hides_source: bool = fields.get("hides_source", False)
            # Nothing is imported from these folders, because the agent can write to them.
            self.excluded_folders: list[str] = fields.get("shunned", [])
            cascade = fields.get("cascade")
            # None turns the cascade off.
            self.thresholds: list[float] | None = (
                None if cascade is None else [float(value) for value in cascade["thresholds"]]
            )
            self.max_stages: int | None = (cascade or {}).get("most_stages")
            self.stage_seconds: float | None = (cascade or {}).get("stage_seconds")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"bad request ({type(error).__name__}: {error})") from None
