"""Series of round trips over a whole mesh: the measured ones, and seeded variations of them.

The variations show whether a way of routing depends on the mesh that it was developed on.
"""
import csv
import random
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Callable

Pair = tuple[str, str]
Series = list[dict[Pair, float]]  # Each step has the samples that were taken in it.
Variation = Callable[[Series, random.Random], Series]

LEAST_MS = 0.1


def read(path: Path) -> Series:
    steps: dict[str, dict[Pair, float]] = defaultdict(dict)
    with open(path, newline="", encoding="utf-8-sig") as file:
        for cells in csv.DictReader(file):
            row = {name.strip(): cell.strip() for name, cell in cells.items()}
            step = steps[row.get("time", "")]
            if row["rtt_ms"]:
                step[row["from"], row["to"]] = float(row["rtt_ms"])
    return list(steps.values())


def filled(series: Series) -> Series:
    """Gives each gap the latest sample before it."""
    frames: Series = []
    for step in series:
        frames.append({**frames[-1], **step} if frames else step)
    return frames


def hosts_of(series: Series) -> list[str]:
    return sorted({a for a, _ in series[0]})


def usual(series: Series) -> dict[Pair, float]:
    return {pair: median(step[pair] for step in series if pair in step) for pair in series[0]}


def backwards(series: Series, chance: random.Random) -> Series:
    return started_later(filled(series)[::-1], chance)


def started_later(series: Series, chance: random.Random) -> Series:
    """The steps that are passed over come at the end, so the series keeps its length."""
    start = chance.randrange(1, len(series))
    return [filled(series)[start]] + series[start + 1:] + series[:start]


def fewer_hosts(series: Series, chance: random.Random) -> Series:
    hosts = hosts_of(series)
    kept = set(chance.sample(hosts, len(hosts) * 2 // 3))
    return [{pair: ms for pair, ms in step.items() if kept.issuperset(pair)} for step in series]


def scaled(series: Series, chance: random.Random) -> Series:
    factor = chance.choice((0.05, 0.2, 5))
    return [{pair: ms * factor for pair, ms in step.items()} for step in started_later(series, chance)]


def noisier(series: Series, chance: random.Random) -> Series:
    """Doubles whatever a sample has above its link's median."""
    level = usual(series)
    return [{pair: ms + max(ms - level[pair], 0) for pair, ms in step.items()}
            for step in started_later(series, chance)]


def overloaded_hosts(series: Series, chance: random.Random) -> Series:
    """A tenth of the hosts have spells in which each of their round trips waits for a heavy-tailed time."""
    hosts = hosts_of(series)
    busy = {host: chance.random() < 0.5 for host in chance.sample(hosts, max(len(hosts) // 10, 1))}
    scale = median(series[0].values()) / 4
    result = []
    for step in series:
        busy = {host: now != (chance.random() < 0.25) for host, now in busy.items()}
        waits = {(a, b): scale * min(chance.paretovariate(1.5) - 1, 40) for a in hosts for b in hosts
                 if a < b and (busy.get(a) or busy.get(b))}
        result.append({pair: ms + waits.get((min(pair), max(pair)), 0) for pair, ms in step.items()})
    return result


def transplanted(levels: dict[Pair, float], size: int) -> Variation:
    """Other hosts, with the delays in `levels`. Each takes on the noise of one host of the series."""

    def vary(series: Series, chance: random.Random) -> Series:
        hosts, models, level = chance.sample(hosts_of([levels]), size), hosts_of(series), usual(series)
        chance.shuffle(models)
        model = {host: models[number % len(models)] for number, host in enumerate(hosts)}
        like = {(a, b): (model[a], model[b]) for a in hosts for b in hosts if a != b}
        return [{pair: max(levels[pair] + step.get(twin, 0) - level.get(twin, 0), levels[pair] / 2, LEAST_MS)
                 for pair, twin in like.items()} for step in filled(series)]

    return vary


VARIATIONS: dict[str, Variation] = {
    "a later start": started_later,
    "backwards": backwards,
    "two thirds of the hosts": fewer_hosts,
    "delays scaled by 0.05 to 5": scaled,
    "twice the noise": noisier,
    "overloaded hosts": overloaded_hosts,
}
