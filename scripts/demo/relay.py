"""Stands in for the distance between two sites, in user space, so that the demo needs no root."""
import asyncio
import contextlib
import random
import socket
from collections.abc import Callable
from dataclasses import dataclass

LOOPBACK = "127.0.0.1"
JITTER_MS = 0.3
MAX_SENDERS = 16
MAX_DATAGRAM = 65535
MAX_CHUNKS = 256


@dataclass
class Wire:
    """The way between two sites. All relays between them share it, so a fault hits them all."""

    rtt_ms: float
    fault_ms: float = 0

    def arrival(self) -> float:
        """When what is sent now arrives, by the loop's clock."""
        delay_ms = (self.rtt_ms + self.fault_ms) / 2 + random.uniform(0, JITTER_MS)
        return asyncio.get_running_loop().time() + delay_ms / 1000

    def carry(self, deliver: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_at(self.arrival(), deliver)


class TcpRelay:
    """Passes connections from its own port to `target_port`, over a wire. Bytes keep their order."""

    def __init__(self, wire: Wire, target_port: int) -> None:
        self._wire, self._target_port = wire, target_port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._serve, sock=self._listener)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, self._target_port)
            with contextlib.closing(far_writer):
                await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        chunks: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(MAX_CHUNKS)
        sink.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        async def take() -> None:
            with contextlib.suppress(OSError):
                while data := await source.read(MAX_DATAGRAM):
                    await chunks.put((self._wire.arrival(), data))
            await chunks.put((0, b""))

        async def give() -> None:
            while (chunk := await chunks.get())[1]:
                await asyncio.sleep(chunk[0] - asyncio.get_running_loop().time())
                if not sink.is_closing():
                    sink.write(chunk[1])
            sink.close()

        await asyncio.gather(take(), give())


class UdpRelay:
    """Passes datagrams from its own port to `target_port`, and the replies back, over a wire."""

    def __init__(self, wire: Wire, target_port: int) -> None:
        self._wire = wire
        self._target = (LOOPBACK, target_port)
        self._backs: dict[tuple[str, int], socket.socket] = {}
        self._front = self._open(self._forward)
        self.port: int = self._front.getsockname()[1]

    def close(self) -> None:
        for end in (self._front, *self._backs.values()):
            self._close(end)

    @staticmethod
    def _open(receive: Callable[[bytes, tuple[str, int]], None]) -> socket.socket:
        end = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        end.bind((LOOPBACK, 0))

        def read() -> None:
            try:
                receive(*end.recvfrom(MAX_DATAGRAM))
            except BlockingIOError:
                pass

        asyncio.get_running_loop().add_reader(end, read)
        return end

    @staticmethod
    def _close(end: socket.socket) -> None:
        asyncio.get_running_loop().remove_reader(end)
        end.close()

    def _send(self, end: socket.socket, datagram: bytes, address: tuple[str, int]) -> None:
        def deliver() -> None:
            try:
                end.sendto(datagram, address)
            except OSError:
                pass  # lost, as on a real link

        self._wire.carry(deliver)

    def _forward(self, datagram: bytes, sender: tuple[str, int]) -> None:
        if sender not in self._backs:
            if len(self._backs) == MAX_SENDERS:
                self._close(self._backs.pop(next(iter(self._backs))))
            self._backs[sender] = self._open(lambda reply, _: self._send(self._front, reply, sender))
        self._send(self._backs[sender], datagram, self._target)
