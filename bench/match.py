#!/usr/bin/python3
"""Runs the workloads of `kbn-bench match`, and their neighbours, through `kbnctl match`.

    bench/match.py [KBNCTL]     (another build of kbnctl, to run in turns with this one)
"""
import hashlib
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from lab import BIN, Table

MESSAGES, RUNS, TARGET = 200_000, 3, 50_000
WORKLOADS = [
    ("Classes", "classes", ""),
    ("Attributes", "attributes", ""),
    ("Classes, another seed", "classes", "--seed 2"),
    ("Attributes, another seed", "attributes", "--seed 2"),
    ("Only `<` and `>` on numbers", "attributes", "--ranges 100 --carried 15"),
    ("20 attributes", "attributes", "--attributes 20 --carried 15"),
    ("200 attributes", "attributes", "--attributes 200 --carried 80"),
    ("Values by Zipf's law", "attributes", "--skewed --carried 26"),
    ("10 values", "attributes", "--values 10 --carried 20"),
]


class Run(NamedTuple):
    load_s: float
    total_s: float
    matches: float
    digest: str


def cpu_seconds(command: list[str | Path], source: Path, sink: Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    with source.open("rb") as messages, sink.open("wb") as answers:
        subprocess.run(command, stdin=messages, stdout=answers, check=True)
    return spent() - before


def run(kbnctl: Path, folder: Path, name: str) -> Run:
    command: list[str | Path] = [kbnctl, "match", "--filters", folder / f"{name}.filters"]
    if name == "classes":
        command += ["--ontology", folder / "classes.ttl"]
    load_s = cpu_seconds(command, Path("/dev/null"), folder / "answers")
    total_s = cpu_seconds(command, folder / f"{name}.jsonl", folder / "answers")
    answers = (folder / "answers").read_bytes()
    matches = answers.count(b" ") + sum(1 for line in answers.splitlines() if line)
    return Run(load_s, total_s, matches / MESSAGES, hashlib.sha256(answers).hexdigest())


def rate(runs: list[Run]) -> float:
    return MESSAGES / statistics.median(each.total_s - each.load_s for each in runs)


def main() -> int:
    if len(sys.argv) > 2 or not all(Path(path).is_file() for path in sys.argv[1:]):
        sys.exit(__doc__)
    programs = [BIN / "kbnctl", *map(Path, sys.argv[1:])]
    table = Table("Workload", "Matches a message", "Loading, CPU s", "Messages a CPU second",
                  "With the loading", *["Times the other build"] * (len(programs) - 1))
    for title, name, options in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([BIN / "kbn-bench", "match", "--messages", str(MESSAGES), "--write", folder,
                            *options.split()], check=True)
            turns = [[run(program, Path(folder), name) for program in programs] for _ in range(RUNS)]
        ours, *others = ([turn[column] for turn in turns] for column in range(len(programs)))
        if len({each.digest for turn in turns for each in turn}) > 1:
            sys.exit(f"{title}: the answers differ")
        table.row(rate(ours) >= TARGET, title, f"{ours[0].matches:.0f}",
                  f"{statistics.median(each.load_s for each in ours):.2f}", f"{rate(ours):,.0f}",
                  f"{MESSAGES / statistics.median(each.total_s for each in ours):,.0f}",
                  *(f"{rate(ours) / rate(other):.1f}" for other in others))
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
