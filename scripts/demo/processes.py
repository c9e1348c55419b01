"""Starts programs so that none outlives the demo, however that ends."""
import asyncio
import contextlib
import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

PATIENCE_S = 120
GRACE_S = 10
PR_SET_PDEATHSIG = 1


class Failure(Exception):
    """Something that the user should read, without a traceback."""


def die_with_parent(parent: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


class Processes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *command: str | Path, output: int | None = None) -> None:
        """Its messages go to its log, and so does its output unless that has a descriptor."""
        parent = os.getpid()
        with open(self._folder / f"{name}.log", "wb") as log:
            # In a session of its own it misses Ctrl-C, so that stop() can end all in order.
            self._children[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output or log, stderr=log, start_new_session=True,
                preexec_fn=lambda: die_with_parent(parent))

    def log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def check(self) -> None:
        for name, child in self._children.items():
            if child.poll() is not None:
                raise Failure(f"{name} ended with code {child.returncode}:\n{self.log(name)[-2000:]}")

    async def wait_until(self, what: str, condition: Callable[[], Awaitable[bool]]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            self.check()
            if await condition():
                return
            if time.monotonic() > deadline:
                raise Failure(f"gave up waiting for {what}")
            await asyncio.sleep(0.2)

    async def wait_for_log(self, name: str, text: str) -> None:
        async def logged() -> bool:
            return text in self.log(name)

        await self.wait_until(f"{name} to start", logged)

    def stop(self) -> None:
        for child in reversed(self._children.values()):
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_S)
            child.kill()
            child.wait()
