"""The memory and descriptors of the processes that live through the run."""
import collections
import contextlib
import os
import re
import statistics
from pathlib import Path

Usage = collections.namedtuple("Usage", "resident_kb descriptors")
SAMPLE_S = 0.5
# What high-water marks may add. A router's buffer for reading its log follows the longest backlog, up to
# 256 kB. Each thread of an aggregator keeps the room of its largest job. Any heap has holes.
ALLOWED = {"router": Usage(256 + 128, 2), "monitor": Usage(128, 2), "aggregator": Usage(1024, 4)}
# The aggregator's bounded stores that take longer than a run to fill: the kB a minute that heaptrack shows
# under this load, and the bound in kB.
SLOW_STORES = {"SQLite's cache": (60, 2000), "the patterns' stream": (30, 2048), "events": (10, 16384)}


def count_descriptors(pid):
    """What is opened on demand counts as one up to its bound, since a short run may first reach that late: a
    spool's segment for writing and that for reading, and the four connections to one server."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    spools = collections.Counter(found[1] for each in targets
                                 if (found := re.match(r"(.*)/[0-9a-f]{16}\.log", each)))
    sockets = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]]
    servers = collections.Counter(each[2] for each in sockets if f"socket:[{each[9]}]" in targets)
    return (len(targets) - sum(min(count, 2) - 1 for count in spools.values())
            - sum(min(count, 4) - 1 for count in servers.values()))


def measure(pid):
    """Resident memory leaves out the pages of files, which the kernel takes and gives as it likes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return Usage(int(re.search(r"RssAnon:\s*(\d+)", status)[1]), count_descriptors(pid))


def watch(pids, ending, log):
    samples = {name: [] for name in pids}
    while not ending.wait(SAMPLE_S):
        for name, pid in pids.items():
            samples[name].append(measure(pid))
            print(*name, *samples[name][-1], file=log, flush=True)
    return samples


def early_and_late(samples):
    """Medians of the second quarter, since caches fill in the first, and of the last. Faults close
    connections, so the early descriptors are the most of the first half."""
    resident, descriptors = zip(*samples)
    quarter, median = len(samples) // 4, statistics.median_low
    return (Usage(median(resident[quarter:2 * quarter]), max(descriptors[:2 * quarter])),
            Usage(median(resident[-quarter:]), median(descriptors[-quarter:])))


def allowance(kind, seconds):
    """For a run of that length, in which half of it lies between early and late."""
    stores = SLOW_STORES.values() if kind == "aggregator" else []
    filling_kb = sum(min(rate * seconds // 120, bound) for rate, bound in stores)
    return Usage(ALLOWED[kind].resident_kb + filling_kb, ALLOWED[kind].descriptors)


def growth(early, late, allowed):
    """The names of the figures that have risen by more than is allowed."""
    return [name for name, before, after, most in zip(Usage._fields, early, late, allowed)
            if after - before > most]
