#!/usr/bin/python3
"""How routes and forecasts do on measured series: bench/calm.py FOLDER [--variations]

FOLDER has mesh/, matrices/ and atlas/ in it. Routes chosen from the samples up to one step pay the round
trips of the next. With --variations, the meshes are varied as meshes.py describes.
"""
import csv
import io
import math
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple, Sequence

import meshes
from lab import BIN, Table
from meshes import Pair, Series

Row = dict[str, str]
SEEDS = 5


class Outcome(NamedTuple):
    share_of_gain: float
    slower_than_direct: float
    changes_per_100: float
    loops: int


def read(path: Path) -> list[Row]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        return [{name.strip(): cell.strip() for name, cell in row.items()} for row in csv.DictReader(file)]


def simulate(rows: list[Row], *options: str) -> list[Row]:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    command = [str(BIN / "kbnctl"), "simulate", "-", "--step", "60s", *options]
    return list(
        csv.DictReader(io.StringIO(subprocess.check_output(command, input=text.getvalue(), text=True))))


def by_time(rows: list[Row]) -> dict[str, list[Row]]:
    steps: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        steps[row["time"]].append(row)
    return steps


def cheapest(delays: dict[Pair, float], hosts: list[str]) -> dict[Pair, float]:
    best = dict(delays)
    for via in hosts:
        for a, b in delays:
            if via not in (a, b):
                best[a, b] = min(best[a, b], best[a, via] + best[via, b])
    return best


def paid(hops: dict[Pair, str], delays: dict[Pair, float], pair: Pair) -> float:
    """Infinite for a loop."""
    (at, to), total, seen = pair, 0.0, set()
    while at != to and at not in seen:
        seen.add(at)
        total, at = total + delays[at, hops[at, to]], hops[at, to]
    return total if at == to else math.inf


def judge_routes(series: Series) -> Outcome:
    frames, hosts = meshes.filled(series), meshes.hosts_of(series)
    moves = by_time(simulate([{"time": str(number), "from": a, "to": b, "rtt_ms": f"{ms:.3f}"}
                              for number, step in enumerate(series) for (a, b), ms in step.items()]))
    hops: dict[Pair, str] = {}
    direct: list[float] = []
    best: list[float] = []
    ours, changes = [], 0
    for step, delays in enumerate(frames[1:]):
        hops.update({(move["from"], move["to"]): move["next"] for move in moves[str(step)]})
        changes += len(moves[str(step)]) if step else 0
        ours += [paid(hops, delays, pair) for pair in delays]
        direct += delays.values()
        best += cheapest(delays, hosts).values()
    return Outcome((fmean(direct) - fmean(ours)) / (fmean(direct) - fmean(best)),
                   fmean(ours) / fmean(direct) - 1, 100 * changes / len(hops) / (len(frames) - 2),
                   ours.count(math.inf))


def read_meshes(folder: Path, kind: str, stride: int) -> list[Series]:
    """Every `stride`-th slice is a step."""
    return [meshes.read(path)[::stride] for path in sorted(folder.glob(f"mesh/{kind}-*.csv"))]


def judge_meshes(all_series: list[Series]) -> Outcome:
    gain, slower, changes, loops = zip(*map(judge_routes, all_series))
    return Outcome(fmean(gain), fmean(slower), fmean(changes), sum(loops))


def spread(values: Sequence[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def judge_variations(folder: Path) -> int:
    """Prints the median and the range of each figure. Only a loop is a miss."""
    table = Table("Series", "Variation", "Share of the gain", "Slower than direct", "Changes")
    levels = meshes.read(folder / "matrices/planetlab-60.csv")[0]
    others = {f"its noise on {size} other hosts": meshes.transplanted(levels, size) for size in (20, 45)}
    for kind, stride, variations in (("PlanetLab", 1, meshes.VARIATIONS | others),
                                     ("Seattle", 6, meshes.VARIATIONS)):
        measured = read_meshes(folder, kind.lower(), stride)
        for name, vary in variations.items():
            gain, slower, changes, loops = zip(*(judge_routes(vary(series, Random(f"{name} {number} {seed}")))
                                                 for number, series in enumerate(measured)
                                                 for seed in range(SEEDS)))
            table.row(not any(loops), kind, name, spread(gain, ".0%"), spread(slower, ".1%"),
                      spread(changes, ".2f"))
    return table.missed


def judge_forecasts(folder: Path) -> float:
    """Our error one step ahead, as a share of the error of the last value."""
    ours = last = 0.0
    for path in folder.glob("atlas/*[0-9].csv"):
        samples = [row for row in read(path) if row["rtt_ms"]]
        told = simulate([{**row, "time": str(step)} for step, row in enumerate(samples)], "--forecasts")
        for before, forecast, after in zip(samples, told, samples[1:]):
            ours += abs(float(forecast["forecast_rtt_ms"]) - float(after["rtt_ms"]))
            last += abs(float(before["rtt_ms"]) - float(after["rtt_ms"]))
    return ours / last


def main(folder: Path) -> int:
    table = Table("Series", "Figure", "Result", "Target")
    lab = judge_meshes(read_meshes(folder, "planetlab", 1))
    homes = judge_meshes(read_meshes(folder, "seattle", 6))
    table.row(lab.share_of_gain >= 0.7, "PlanetLab", "share of the optimum's gain",
              f"{lab.share_of_gain:.1%}", "≥ 70%")
    table.row(lab.changes_per_100 <= 0.3, "PlanetLab", "changes per 100 pair-steps",
              f"{lab.changes_per_100:.2f}", "≤ 0.3")
    table.row(homes.slower_than_direct <= 0.01, "Seattle", "slower than direct",
              f"{homes.slower_than_direct:.1%}", "≤ 1%")
    table.row(homes.changes_per_100 <= 0.7, "Seattle", "changes per 100 pair-steps",
              f"{homes.changes_per_100:.2f}", "≤ 0.7")
    table.row(lab.loops + homes.loops == 0, "both", "loops", lab.loops + homes.loops, "0")
    gain = 1 - judge_forecasts(folder)
    table.row(gain >= 0.1, "RIPE Atlas", "forecast error below the last value's", f"{gain:.1%}", "≥ 10%")
    return table.missed


if __name__ == "__main__":
    if sys.argv[2:] == ["--variations"]:
        sys.exit(judge_variations(Path(sys.argv[1])))
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
