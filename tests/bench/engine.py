"""Calls the engine's API directly, with no client library."""

from __future__ import annotations

import http.client
import json
import socket
import struct
from typing import Any

from findings import BenchError
from process import output


class Engine:
    def __init__(self) -> None:
        endpoint = "{{.Endpoints.docker.Host}}"
        self.host = output("docker", "context", "inspect", "--format", endpoint).strip()
        if not self.host.startswith("unix://"):
            raise BenchError(f"{self.host} is no local engine; set DOCKER_HOST to a unix:// socket")

    def connect(self) -> socket.socket:
        stream = socket.socket(socket.AF_UNIX)
        try:
            stream.connect(self.host[len("unix://") :])
        except OSError as error:
            stream.close()
            raise BenchError(f"{self.host}: {error}; start Docker, or set DOCKER_HOST") from None
        return stream

    def send(self, method: str, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection("engine")
        connection.sock = self.connect()
        try:
            encoded = None if body is None else json.dumps(body).encode()
            connection.request(method, path, encoded, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status >= 400:
            raise BenchError(f"the engine refused {method} {path}: {answer.decode()}")
        return answer

    def request_json(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.send(method, path, body))

    def execute(self, container: str, *command: str) -> str:
        """Runs a command in a container, and returns what it printed on either stream."""
        request = {"Cmd": command, "AttachStdout": True, "AttachStderr": True}
        created = self.request_json("POST", f"/containers/{container}/exec", request)
        frames, printed = self.send("POST", f"/exec/{created['Id']}/start", {}), b""
        while frames:
            end = 8 + int.from_bytes(frames[4:8], "big")
            printed, frames = printed + frames[8:end], frames[end:]
        return printed.decode()

    def pid(self) -> int:
        with self.connect() as stream:
            credentials = stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("3i", credentials)[0])
