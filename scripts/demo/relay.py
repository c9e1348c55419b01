"""Stands in for the distance between two sites, in user space, so that the demo needs no root."""
import asyncio
import random
import socket
from collections.abc import Callable
from dataclasses import dataclass

LOOPBACK = "127.0.0.1"
JITTER_MS = 0.3
MAX_SENDERS = 16
MAX_DATAGRAM = 65535


@dataclass
class Wire:
    """The way between two sites. All relays between them share it, so a fault hits them all."""

    rtt_ms: float
    fault_ms: float = 0

    def carry(self, deliver: Callable[[], None]) -> None:
        delay_ms = (self.rtt_ms + self.fault_ms) / 2 + random.uniform(0, JITTER_MS)
        asyncio.get_running_loop().call_later(delay_ms / 1000, deliver)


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
