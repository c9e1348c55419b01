"""What the tests of limits share.

KBN_LARGE=1 adds the large inputs and most of those exactly at a limit, and caps each program's memory. It
needs a build without sanitizers, since those cannot start under a cap. CI runs it.
"""
import os
import re

import pytest

LARGE = bool(os.environ.get("KBN_LARGE"))
CAP = ["prlimit", "--data=512000000"] if LARGE else []
HEAVY = pytest.mark.skipif(not LARGE, reason="the input is large; KBN_LARGE=1 runs it")
KIB, MIB = 1 << 10, 1 << 20


def naming(limit):
    """Finds a limit in a refusal, where a line's number will not do."""
    return re.compile(rf"(?<![\d:]){re.escape(str(limit))}(?!\d)")


def each(pattern, count, separator=""):
    """The pattern for each number below count, which takes the place of each "#"."""
    parts = pattern.split("#")
    return separator.join(str(number).join(parts) for number in range(count))


def padded(before, size, after="", filler=" "):
    return before + filler * (size - len(before) - len(after)) + after
