import argparse
import asyncio
import contextlib
import io
import os
import signal
import sys
import tempfile
from pathlib import Path

from .network import Network
from .processes import Failure
from .story import Story, say

ROOT = Path(__file__).resolve().parents[2]


async def play(folder: Path, port: int, once: bool) -> None:
    task = asyncio.current_task()
    assert task
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, task.cancel)
    network = Network(ROOT / os.environ.get("KBN_BUILD", "build") / "bin", folder, port)
    with contextlib.closing(network):
        await network.start()
        story = Story(network)
        await story.begin()
        await (story.cycle(pause_s=0) if once else story.repeat())
    say("The route left the slow link, and came back.")


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/run", description="Runs five sites on loopback, with a fault that comes and goes.")
    parser.add_argument("--once", action="store_true", help="end after one fault and its healing")
    parser.add_argument("--port", type=int, default=8460, help="the portal's, if it is free (default: 8460)")
    options = parser.parse_args()
    if not 0 <= options.port <= 65535:
        parser.error("--port is from 0, for any, to 65535")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        with tempfile.TemporaryDirectory(prefix="kbn-demo-") as folder:
            asyncio.run(play(Path(folder), options.port, options.once))
    except asyncio.CancelledError:
        return int(options.once)  # which promised a whole cycle
    except (Failure, OSError) as failure:
        print(f"scripts/run: {failure}", file=sys.stderr)
        return 1
    return 0


sys.exit(main())
