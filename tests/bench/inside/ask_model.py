"""Times streamed answers on a port, alone and then beside large requests. It writes to a file.

The upstream stamps each event with the monotonic clock, which a container shares with its host.
"""

from __future__ import annotations

import http.client
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

REQUESTS = 60
SMALL, LARGE = 20_000, 20_000_000
url, token, result = sys.argv[1:]
context = get_context("fork")
is_sending = context.Event()


class Client:
    def __init__(self, size: int, events: int) -> None:
        messages = [{"role": "user", "content": "some words\n" * 80}] * (size // 1000)
        request = {"model": "claude-sonnet-5-6", "stream": True, "messages": messages}
        self.body, self.events = json.dumps(request).encode().ljust(size), events
        self.connection = http.client.HTTPConnection(url.split("//")[1], timeout=60)

    def ask(self) -> tuple[float, list[float]]:
        """Returns the seconds to the first byte of the answer's body, and each event's delay."""
        headers = {"Authorization": f"Bearer {token}", "X-Events": str(self.events)}
        began = time.monotonic()
        self.connection.request("POST", "/v1/messages", self.body, headers)
        response = self.connection.getresponse()
        response.read(1)
        first_byte, delays = time.monotonic() - began, []
        for line in response:
            if b"text_delta" in line:
                delays.append(time.monotonic() - float(json.loads(line[5:])["delta"]["text"]))
        if response.status != 200 or len(delays) != self.events:
            raise RuntimeError(f"status {response.status}, with {len(delays)} events")
        return first_byte, delays


def series() -> dict[str, list[float]]:
    client = Client(SMALL, 10)
    client.ask()
    answers = [client.ask() for _ in range(REQUESTS)]
    return {
        "first byte": [first_byte for first_byte, _ in answers],
        "event": [delay for _, delays in answers for delay in delays],
    }


def send_large() -> list[float]:
    client = Client(LARGE, 0)
    seconds = [client.ask()[0]]
    is_sending.set()
    while is_sending.is_set():
        seconds.append(client.ask()[0])
    return seconds


alone = series()
with ProcessPoolExecutor(1, context) as pool:
    large = pool.submit(send_large)
    try:
        is_sending.wait(60)
        beside = series()
    finally:
        is_sending.clear()
    Path(result).write_text(json.dumps({"alone": alone, "beside": beside, "large": large.result()}))
