#!/usr/bin/python3
"""`kbnctl tree` on Steiner instances with known optima: bench/trees.py FOLDER, with optima.tsv in it."""
import csv
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

from lab import BIN, Table


def solve(path: Path) -> tuple[int, float]:
    """The cost of our tree, checked to be one that reaches every terminal, and the seconds taken."""
    lines = [line.split() for line in path.read_text().splitlines()]
    costs = {ends: int(line[3]) for line in lines if line[:1] == ["E"]
             for ends in ((line[1], line[2]), (line[2], line[1]))}
    root, *members = [line[1] for line in lines if line[:1] == ["T"]]
    links = "from,to,rtt_ms\n" + "".join(f"{a},{b},{cost}\n" for (a, b), cost in costs.items())
    start = time.perf_counter()
    command = [str(BIN / "kbnctl"), "tree", "-", "--root", root, "--members", ",".join(members)]
    rows = list(csv.reader(subprocess.check_output(command, input=links, text=True).splitlines()))[1:]
    seconds, reached = time.perf_counter() - start, {root}
    for parent, child in rows:
        if parent not in reached or child in reached:
            sys.exit(f"{path}: not a tree")
        reached.add(child)
    if not reached.issuperset(members):
        sys.exit(f"{path}: a terminal is left out")
    return sum(costs[parent, child] for parent, child in rows), seconds


def main(folder: Path) -> int:
    table = Table("Figure", "KBN", "Joining in order", "Target")
    with open(folder / "optima.tsv", newline="") as file:
        known = list(csv.DictReader(file, delimiter="\t"))
    solved = [solve(folder / row["file"]) for row in known]
    ours = [cost / int(row["optimum"]) for (cost, _), row in zip(solved, known)]
    joined = [int(row["join_in_file_order"]) / int(row["optimum"]) for row in known]
    slowest = max(seconds for _, seconds in solved)
    table.row(fmean(ours) <= 1.01, f"Cost over the optimum, mean of {len(ours)}", f"{fmean(ours):.4f}",
              f"{fmean(joined):.4f}", "≤ 1.01")
    table.row(max(ours) <= 1.06, "The worst", f"{max(ours):.4f}", f"{max(joined):.4f}", "≤ 1.06")
    table.row(slowest < 1, "The slowest", f"{slowest:.2f} s", "", "< 1 s")
    return table.missed


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
