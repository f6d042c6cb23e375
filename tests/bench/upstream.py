"""Serves a mock model on loopback, which has a CLI run one command, or streams timestamped events.

Each connection has its own process, so that a large request delays no other.
"""

from __future__ import annotations

import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from multiprocessing import get_context
from socketserver import ForkingTCPServer
from typing import Iterator

SECONDS_BETWEEN_EVENTS = 0.003
MESSAGE = {
    "id": "msg_bench",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-5-6",
    "content": [],
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16
    shell_line = ""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.event("message_start", message=MESSAGE)
        events = self.headers["X-Events"]
        is_first_turn = events is None and b'"tool_result"' not in body
        if is_first_turn:
            self.call_tool()
        else:
            self.speak(int(events or 1))
        self.event("content_block_stop", index=0)
        stop = {"stop_reason": "tool_use" if is_first_turn else "end_turn"}
        self.event("message_delta", delta=stop, usage={"output_tokens": 1})
        self.event("message_stop")
        self.wfile.write(b"0\r\n\r\n")

    def call_tool(self) -> None:
        block = {"type": "tool_use", "id": "toolu_bench", "name": "Bash", "input": {}}
        self.event("content_block_start", index=0, content_block=block)
        order = json.dumps({"command": self.shell_line})
        delta = {"type": "input_json_delta", "partial_json": order}
        self.event("content_block_delta", index=0, delta=delta)

    def speak(self, events: int) -> None:
        self.event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for _ in range(events):
            self.pause()
            delta = {"type": "text_delta", "text": str(time.monotonic())}
            self.event("content_block_delta", index=0, delta=delta)
        self.pause()

    def event(self, kind: str, **fields: object) -> None:
        text = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text))

    def pause(self) -> None:
        self.wfile.flush()
        time.sleep(SECONDS_BETWEEN_EVENTS)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def serving(shell_line: str) -> Iterator[str]:
    """Runs the server, and yields its URL."""
    Handler.shell_line = shell_line
    with ForkingTCPServer(("127.0.0.1", 0), Handler) as server:
        process = get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            process.terminate()
            process.join()
