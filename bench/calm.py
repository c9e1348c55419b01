#!/usr/bin/python3
"""How routes and forecasts do on measured series: bench/calm.py FOLDER, with mesh/ and atlas/ in it.

Routes chosen from the samples up to one step pay the round trips of the next.
"""
import csv
import io
import math
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from lab import BIN, Table

Row = dict[str, str]
Pair = tuple[str, str]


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


def judge_routes(path: Path, stride: int) -> Outcome:
    """Every `stride`-th slice is a step, and a gap in it has the latest value of any slice."""
    frames: list[dict[Pair, float]] = []
    latest, rows = {}, []
    for number, samples in enumerate(by_time(read(path)).values()):
        latest.update({(row["from"], row["to"]): float(row["rtt_ms"]) for row in samples if row["rtt_ms"]})
        if number % stride == 0:
            rows += [{**row, "time": str(len(frames))} for row in samples]
            frames.append(dict(latest))
    moves, hosts = by_time(simulate(rows)), sorted({a for a, _ in latest})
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
                   fmean(ours) / fmean(direct) - 1, 100 * changes / len(latest) / (len(frames) - 2),
                   ours.count(math.inf))


def judge_meshes(folder: Path, kind: str, stride: int) -> Outcome:
    outcomes = [judge_routes(path, stride) for path in sorted(folder.glob(f"mesh/{kind}-*.csv"))]
    gain, slower, changes, loops = zip(*outcomes)
    return Outcome(fmean(gain), fmean(slower), fmean(changes), sum(loops))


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
    lab, homes = judge_meshes(folder, "planetlab", 1), judge_meshes(folder, "seattle", 6)
    table.row(lab.share_of_gain >= 0.7, "PlanetLab", "share of the optimum's gain",
              f"{lab.share_of_gain:.1%}", "≥ 70%")
    table.row(lab.changes_per_100 <= 0.5, "PlanetLab", "changes per 100 pair-steps",
              f"{lab.changes_per_100:.2f}", "≤ 0.5")
    table.row(homes.slower_than_direct <= 0.04, "Seattle", "slower than direct",
              f"{homes.slower_than_direct:.1%}", "≤ 4%")
    table.row(homes.changes_per_100 <= 2, "Seattle", "changes per 100 pair-steps",
              f"{homes.changes_per_100:.2f}", "≤ 2")
    table.row(lab.loops + homes.loops == 0, "both", "loops", lab.loops + homes.loops, "0")
    gain = 1 - judge_forecasts(folder)
    table.row(gain >= 0.1, "RIPE Atlas", "forecast error below the last value's", f"{gain:.1%}", "≥ 10%")
    return table.missed


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
