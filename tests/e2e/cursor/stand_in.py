"""Stands in for Cursor's CLI: takes its documented flags, and prints its documented stream.

PLAY holds a list of acts for each start. It opens no connection but to the proxy that it is given.
"""

import argparse
import json
import os
import pathlib
import subprocess
import sys
import time

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--version", action="version", version="stand-in")
for switch in ["-p", "--force", "--trust"]:
    parser.add_argument(switch, action="store_true", required=True)
parser.add_argument("--approve-mcps", action="store_true")
parser.add_argument("--output-format", choices=["stream-json"], required=True)
parser.add_argument("--model", required=True)
parser.add_argument("--resume")
parser.add_argument("prompt")
flags = parser.parse_args()

home, starts = pathlib.Path.home(), pathlib.Path("starts.json")
seen = json.loads(starts.read_text()) if starts.exists() else []
login = {name: value for name, value in os.environ.items() if name.startswith("CURSOR_")}
servers = json.loads((home / ".cursor/mcp.json").read_text())["mcpServers"]
starts.write_text(json.dumps([*seen, {**vars(flags), "login": login, "servers": servers}]))

session = flags.resume or f"chat-{len(seen)}"
for name, text in [
    (f".cursor/chats/0/{session}/store.db", "native\0"),
    (".config/cursor/auth.json", "stored"),
]:
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    with (home / name).open("a") as file:
        file.write(text)


def say(kind, subtype=None, **fields):
    print(
        json.dumps({"type": kind, "subtype": subtype, "session_id": session, **fields}), flush=True
    )


def message(role, text):
    return {"role": role, "content": [{"type": "text", "text": text}]}


def turn(name, command):
    for piece in ["Let me ", "see."]:
        say("thinking", "delta", text=piece)
    say("thinking", "completed")
    say("assistant", message=message("assistant", "Trying."), model_call_id=name)
    names, call = {"call_id": f"call-{name}", "model_call_id": name}, {"args": {"command": command}}
    say("tool_call", "started", tool_call={"shellToolCall": call}, **names)
    ran = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    body = {"exitCode": ran.returncode, "stdout": ran.stdout, "stderr": ran.stderr}
    call["result"] = {"failure" if ran.returncode else "success": body}
    say("tool_call", "completed", tool_call={"shellToolCall": call}, **names)


say(
    "system",
    "init",
    apiKeySource="env",
    cwd=os.getcwd(),
    model="Stand In",
    permissionMode="default",
)
say("user", message=message("user", flags.prompt))
for number, (act, what) in enumerate(json.loads(os.environ["PLAY"])[len(seen)]):
    if act == "run":
        turn(f"{len(seen)}-{number}", what)
    elif act == "finish":
        say("assistant", message=message("assistant", what))
        usage = {
            "inputTokens": 100,
            "outputTokens": 20,
            "cacheReadTokens": 3,
            "cacheWriteTokens": 4,
        }
        say("result", "success", is_error=False, result=what, usage=usage)
    elif act == "wait":
        time.sleep(what)
    else:
        sys.exit(what)
