"""With KBN_TIMED=1 and an optimised KBN_BUILD, a refusal must come within a second and under a cap on memory.

A sanitized build cannot start under a cap, so otherwise only the refusal is asserted, and large inputs and
most of those at a limit are left out. `pytest -rP` prints the times.
"""
import contextlib
import os
import re
import time

import pytest

TIMED = bool(os.environ.get("KBN_TIMED"))
CAP = ["prlimit", "--data=512000000"] if TIMED else []
HEAVY = pytest.mark.skipif(not TIMED, reason="the input is large; KBN_TIMED=1 runs it")
KIB, MIB = 1 << 10, 1 << 20


@contextlib.contextmanager
def within_a_second(what):
    began, before = time.monotonic(), os.times()
    yield
    took, after = time.monotonic() - began, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{took:.2f} s: {what}" + f" ({cpu:.2f} s of CPU)" * (cpu > 0.005))
    assert took < 1 or not TIMED, f"{what} took {took:.2f} s"


def naming(limit):
    """Finds a limit in a refusal, where a line's number will not do."""
    return re.compile(rf"(?<![\d:]){re.escape(str(limit))}(?!\d)")


def each(pattern, count, separator=""):
    """The pattern for each number below count, which takes the place of each "#"."""
    parts = pattern.split("#")
    return separator.join(str(number).join(parts) for number in range(count))


def padded(before, size, after="", filler=" "):
    return before + filler * (size - len(before) - len(after)) + after
