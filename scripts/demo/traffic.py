"""Live messages from one site's broker to another's, and how long they take."""
import asyncio
import json
import os
import statistics
from typing import Any

from .network import Network

PERIODS = 5


class Traffic:
    def __init__(self, network: Network, near: str, far: str) -> None:
        self._network, self._near, self._far = network, near, far
        self._periods: list[dict[str, Any]] = []
        self._unread = b""

    def start(self) -> None:
        loop = asyncio.get_running_loop()
        reading, writing = os.pipe()
        command = self._network.traffic_command(self._near, self._far)
        self._network.processes.start("traffic", *command, output=writing)
        os.close(writing)

        def read() -> None:
            data = os.read(reading, 65536)
            if not data:
                loop.remove_reader(reading)
            *lines, self._unread = (self._unread + data).split(b"\n")
            self._periods += [period for period in map(json.loads, lines) if period["count"]]

        loop.add_reader(reading, read)

    def forget(self) -> None:
        self._periods = []

    def _say(self, when: str, delay_ms: float) -> None:
        totals = self._periods[-1]
        print(f"\nMessages from {self._near} to {self._far} {when}: {delay_ms:.0f} ms  ({totals['received']} "
              f"have arrived, {totals['repeated']} repeated, {totals['disordered']} out of order)")

    async def show_worst(self, when: str) -> None:
        """Shows the slowest message once the present period is over, since the route can move within one."""
        known = len(self._periods)

        async def period_has_ended() -> bool:
            return len(self._periods) > known

        await self._network.processes.wait_until("messages to arrive", period_has_ended)
        self._say(when, max(period["max_ms"] for period in self._periods))

    async def show(self, when: str) -> None:
        async def measured() -> bool:
            return len(self._periods) >= PERIODS

        self.forget()
        await self._network.processes.wait_until("messages to arrive", measured)
        self._say(when, statistics.median(period["median_ms"] for period in self._periods))
