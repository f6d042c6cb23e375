"""A proxy on the loopback that makes an engine seem far away, and counts what is sent to it.

As a program it takes the engine's address, a port and the round trip in milliseconds.
"""

from __future__ import annotations

import asyncio
import sys
import threading
from contextlib import suppress


class SlowLink:
    def __init__(self, engine: str, round_trip: float, port: int = 0) -> None:
        self.engine, self.round_trip, self.sent = engine, round_trip, 0
        # The loop holds a task only weakly, so one that reads no socket could be collected.
        self.serving: set[object] = set()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", port))
        self.address = f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self.thread = threading.Thread(target=loop.run_forever, daemon=True)
        self.thread.start()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.serving.add(asyncio.current_task())
        # Opening a connection takes a round trip too.
        await asyncio.sleep(self.round_trip)
        scheme, _, place = self.engine.partition("://")
        host, _, port = place.rpartition(":")
        with suppress(OSError):
            far_reader, far_writer = await (
                asyncio.open_unix_connection(place)
                if scheme == "unix"
                else asyncio.open_connection(host, int(port))
            )
            await asyncio.gather(
                self.carry(reader, far_writer, is_counted=True), self.carry(far_reader, writer)
            )
            far_writer.close()
        writer.close()
        self.serving.discard(asyncio.current_task())

    async def carry(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_counted: bool = False
    ) -> None:
        """Passes bytes on half a round trip after they came, with many on their way at once."""
        now = asyncio.get_running_loop().time
        under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(256)

        async def take() -> None:
            with suppress(OSError):
                while piece := await reader.read(1 << 16):
                    self.sent += len(piece) if is_counted else 0
                    await under_way.put((now() + self.round_trip / 2, piece))
            await under_way.put((now() + self.round_trip / 2, b""))

        taking = asyncio.ensure_future(take())
        with suppress(OSError):
            while True:
                due, piece = await under_way.get()
                await asyncio.sleep(due - now())
                if not piece:
                    writer.write_eof()
                    break
                writer.write(piece)
                await writer.drain()
        taking.cancel()


if __name__ == "__main__":
    SlowLink(sys.argv[1], float(sys.argv[3]) / 1000, int(sys.argv[2])).thread.join()
