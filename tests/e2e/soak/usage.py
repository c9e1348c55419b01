"""The memory and descriptors of the processes that live through the run."""
import collections
import os
import re
import statistics
from pathlib import Path

Usage = collections.namedtuple("Usage", "resident_kb descriptors")
ALLOWED = {"router": Usage(256, 2), "monitor": Usage(256, 2), "aggregator": Usage(1024, 4)}


def measure(pid):
    """Resident memory leaves out the pages of files, which the kernel takes and gives as it likes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return Usage(int(re.search(r"RssAnon:\s*(\d+)", status)[1]), len(os.listdir(f"/proc/{pid}/fd")))


def watch(pids, ending, log):
    samples = {name: [] for name in pids}
    while not ending.wait(0.5):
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


def growth(kind, early, late):
    """The names of the figures that have risen by more than is allowed."""
    return [name for name, before, after, allowed in zip(Usage._fields, early, late, ALLOWED[kind])
            if after - before > allowed]
