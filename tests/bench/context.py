"""Holds what the rows share. A peer is set up when it is first used."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine import Engine
from ours import Sandbox
from peers import Galapagos, Harbor, Inspect


@dataclass
class Context:
    engine: Engine
    sandbox: Sandbox
    image: str
    scratch: Path
    trials: int
    """The number of trials in a sweep."""
    scale: int
    """Multiplies the sizes of the row `scale`."""
    with_harbor: bool

    @cached_property
    def harbor(self) -> Harbor | None:
        return (
            Harbor(self.engine, self.image, self.scratch / "harbor") if self.with_harbor else None
        )

    @cached_property
    def inspect(self) -> Inspect:
        return Inspect(self.engine, self.image, self.scratch / "inspect")

    @cached_property
    def galapagos(self) -> Galapagos:
        return Galapagos(self.sandbox.binary, self.image)
