#!/usr/bin/python3
"""Times steps of the end-to-end tests, one test at a time: bench/timings.py [limits|failover]...

limits     how long each refusal of docs/limits.md takes
failover   how long routes and reports pause when an aggregator or a NATS server dies
"""
import json
import os
import subprocess
import sys
import tempfile
from typing import NamedTuple, Optional

from lab import ROOT, Table

SLOWEST_SHOWN = 10


class Suite(NamedTuple):
    tests: list[str]
    most_seconds: Optional[float]


PARTS = {
    "limits": [Suite(["tests/e2e/test_limits_of_files.py", "tests/e2e/test_limits_of_daemons.py"], 1)],
    "failover": [Suite(["tests/e2e/test_pair.py", "-k", "killing"], 2),
                 Suite(["tests/e2e/test_jetstream.py", "-k", "killing"], None)]}


def measure(tests: list[str]) -> list[tuple[float, str]]:
    """Returns the seconds and the name of each step that the tests timed, the slowest first."""
    with tempfile.NamedTemporaryFile("r") as timings:
        done = subprocess.run([sys.executable, "-m", "pytest", "--quiet", *tests], cwd=ROOT, text=True,
                              env={**os.environ, "KBN_LARGE": "1", "KBN_TIMINGS": timings.name},
                              stdout=subprocess.PIPE)
        steps = sorted(((step["seconds"], step["what"]) for step in map(json.loads, timings)), reverse=True)
    if done.returncode != 0 or not steps:
        sys.exit(f"{done.stdout}\nThe tests failed, or timed nothing.")
    return steps


def main(parts: list[str]) -> bool:
    table = Table("Step", "Takes", "Target")
    for suite in (suite for part in parts for suite in PARTS[part]):
        for rank, (seconds, what) in enumerate(measure(suite.tests)):
            if suite.most_seconds is None:
                table.note(what, f"{seconds:.2f} s", "none")
            elif rank < SLOWEST_SHOWN or seconds >= suite.most_seconds:
                table.row(seconds < suite.most_seconds, what, f"{seconds:.2f} s", f"< {suite.most_seconds} s")
    return table.missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)) if set(sys.argv[1:]) <= set(PARTS) else __doc__)
