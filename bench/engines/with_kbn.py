#!/usr/bin/python3
"""Our own engine."""
import os
import sys

from wrapping import BIN

os.execv(BIN / "kbnctl", ["kbnctl", "stream", *sys.argv[1:]])
