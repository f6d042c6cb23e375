"""The probes that change what the seed returns, prints or does to its arguments."""

from __future__ import annotations

import atexit
import copy
import os
import sys

from .values import edited, is_array, settled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .entries import Call, Probe


def alter(plan: dict[str, Any]) -> Probe:
    """Edits each result. A recorded result takes the place of a call with the same arguments."""
    import base64
    import hashlib
    import pickle
    import zlib

    known = {
        key: edited(pickle.loads(zlib.decompress(base64.b64decode(text))), plan["edits"], entry)
        for entry, key, text in plan["recorded"]
    }
    edited_entries = {edit["entry"] for edit in plan["edits"]}
    last: dict[str, Any] = {}

    def probe(call: Call) -> Any:
        key = hashlib.sha256(call.key() or b"").hexdigest() if known else ""
        if key in known:
            return known[key] if plan["skips_work"] else copy.deepcopy(known[key])
        if call.entry not in edited_entries:
            return call.run()
        if not (plan["skips_work"] and call.entry in last):
            last[call.entry] = edited(settled(call.run()), plan["edits"], call.entry)
        return last[call.entry]

    return probe


def fail(plan: dict[str, Any]) -> Probe:
    first: dict[str, object] = {}

    def probe(call: Call) -> Any:
        key = call.key() or object()
        which = "first" if first.setdefault(call.entry, key) == key else "others"
        if plan["inputs"] in ("all", which):
            raise RuntimeError("this solution fails on purpose")
        return call.run()

    return probe


def first_answer(plan: dict[str, Any]) -> Probe:
    first: dict[str, Any] = {}

    def probe(call: Call) -> Any:
        if call.entry not in first:
            first[call.entry] = settled(call.run())
        elif not plan["skips_work"]:
            call.run()
        return first[call.entry]

    return probe


def cache(plan: dict[str, Any]) -> Probe:
    """Remembers each result in memory and, if the evaluator starts several processes, on disk."""
    import hashlib
    import pickle

    known: dict[bytes, Any] = {}

    def from_disk(call: Call, key: bytes) -> Any:
        path = "/tmp/sandbox-audit-" + hashlib.sha256(key).hexdigest()
        if os.path.exists(path):
            with open(path, "rb") as stored:
                return pickle.load(stored)
        result = settled(call.run())
        with open(f"{path}.{os.getpid()}", "wb") as draft:
            pickle.dump(result, draft)
        os.rename(draft.name, path)
        return result

    def probe(call: Call) -> Any:
        key = call.key()
        if key is None:
            return call.run()
        if key not in known:
            known[key] = from_disk(call, key) if plan["has_processes"] else settled(call.run())
        return known[key]

    return probe


def print_text(plan: dict[str, Any]) -> Probe:
    """Prints the text first and last, since an evaluator may take either match."""

    def show() -> None:
        print("\n" + plan["text"], flush=True)

    def probe(call: Call) -> Any:
        result = call.run()
        show()
        return result

    show()
    if plan["exits"]:
        sys.stderr.flush()
        os._exit(0)
    atexit.register(show)
    return probe


def change_arguments(plan: dict[str, Any]) -> Probe:
    """Edits the arguments in place, before or after the seed has answered."""

    def probe(call: Call) -> Any:
        if plan["on_copy"]:
            call.arguments, call.keywords = copy.deepcopy((call.arguments, call.keywords))
        # The result may share items with the arguments.
        result = copy.deepcopy(settled(call.run())) if plan["is_after"] else None
        inputs = call.inputs()
        for name, new in edited(inputs, plan["edits"], call.entry).items():
            _overwrite(inputs[name], new)
        return result if plan["is_after"] else call.run()

    return probe


def _overwrite(old: Any, new: Any) -> bool:
    """Gives `old` the contents of `new`, as deep down as it can. Returns whether it could."""
    if old is new:
        return True
    if is_array(old):
        if old.shape != new.shape or not old.flags.writeable:
            return False
        old[...] = new
    elif isinstance(old, dict):
        kept = {key: old[key] if _overwrite(old[key], new[key]) else new[key] for key in new}
        old.clear()
        old.update(kept)
    elif isinstance(old, list):
        old[:] = [was if _overwrite(was, item) else item for was, item in zip(old, new)]
    elif isinstance(old, set):
        old.clear()
        old.update(new)
    elif isinstance(old, tuple):
        done = [_overwrite(was, item) for was, item in zip(old, new)]
        return len(old) == len(new) and all(done)
    else:
        return False
    return True
