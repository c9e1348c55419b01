#!/usr/bin/python3
"""Routes under more load than a link can carry: bench/capacity.py [routers|aggregator|monitors]... [LOAD]...

In a triangle of 20 ms links, a sends to b, and their link falls to 1 Mbit/s with a queue of 200 ms. Each
load is a multiple of that. The routers run alone, or with an aggregator and monitors. With "monitors" there
is no router, and the sender follows the aggregator's routes. A setup's loads run side by side. Needs root.
"""
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple, Optional

from lab import BIN, Aggregator, Lab, Table, wait_for
from router import TRIANGLE, Routers, lines_of, start_broker, start_traffic

SETUPS = ("routers", "aggregator", "monitors")
LOADS = (1.25, 2, 4)
LIGHT_LOAD = 0.3
MESSAGE_BYTES = 1000
BEFORE_S, OVERLOAD_S, SETTLED_S, RETURN_S = 5, 80, 15, 120


class Outcome(NamedTuple):
    moves: int  # of the traffic
    events: Optional[int]  # the aggregator's reroutes, of any broker
    p99_ms: Optional[float]
    faults: int  # messages that were lost, repeated or out of order
    back_s: Optional[float]
    alerts: list[str]


def traffic_options(load: float, seconds: float) -> list[object]:
    return ["--random", "--size", MESSAGE_BYTES, "--rate", round(load * 1e6 / 8 / MESSAGE_BYTES),
            "--seconds", int(seconds)]


def narrow(lab: Lab) -> None:
    lab.ask("set", "a", "b", "delay=10ms", "rate=1mbit", "queue=200ms")


def busiest_hop(lab: Lab) -> str:
    """The neighbour to which a sends more in the next half second."""
    before = {hop: lab.stats("a", hop)["bytes"] for hop in "bc"}
    time.sleep(0.5)
    return max("bc", key=lambda hop: lab.stats("a", hop)["bytes"] - before[hop])


def count_reroutes(aggregator: Aggregator, since: float) -> int:
    return sum(kind == "reroute" and at >= since for at, kind, _ in aggregator.events)


def saturation_alerts(aggregator: Aggregator) -> list[str]:
    return sorted({event["rule"] for _, kind, event in aggregator.events
                   if kind == "alert" and event["rule"] == "link-saturated" and event["state"] == "firing"})


def with_routers(lab: Lab, load: float, monitored: bool) -> Outcome:
    aggregator = Routers(lab, "b", monitored).aggregator
    if aggregator:
        aggregator.follow_events()
    time.sleep(10)  # The first bandwidth tests end.
    traffic = start_traffic(lab, "b", *traffic_options(load, BEFORE_S + OVERLOAD_S))
    time.sleep(BEFORE_S)
    narrow(lab)
    began, hops = time.monotonic(), ["b"]
    while time.monotonic() < began + OVERLOAD_S - 2:
        hops.append(busiest_hop(lab))
    *lines, total = lines_of(traffic)
    ended = time.monotonic()
    events = count_reroutes(aggregator, began) if aggregator else None
    start_traffic(lab, "b", *traffic_options(LIGHT_LOAD, RETURN_S + 10))
    time.sleep(2)
    is_back = wait_for(lambda: all(busiest_hop(lab) == "b" for _ in range(3)), RETURN_S)
    # Each line covers a quarter of a second, so its greatest delay stands for all of its messages.
    delays = sorted(line["max_ms"] for line in lines if line["time"] >= began + SETTLED_S
                    for _ in range(line["count"]))
    return Outcome(sum(a != b for a, b in zip(hops, hops[1:])), events, delays[len(delays) * 99 // 100],
                   total["sent"] - total["received"] + total["repeated"] + total["disordered"],
                   time.monotonic() - ended if is_back else None,
                   saturation_alerts(aggregator) if aggregator else [])


class Follower:
    """Publishes from a to the broker of its next hop to b, as a site does that follows client.h."""

    def __init__(self, aggregator: Aggregator) -> None:
        self.aggregator, self.moves = aggregator, 0

    def next_hop(self) -> str:
        hops = [move["next"] for _, kind, event in self.aggregator.events
                if kind == "reroute" and event["from"] == "a"
                for move in event["changes"] if move["to"] == "b"]
        return str(hops[-1]) if hops else "b"

    def send(self, load: float, seconds: float) -> bool:
        """Returns whether the route moved before the time was up."""
        lab, hop = self.aggregator.lab, self.next_hop()
        sender = lab.start("a", BIN / "kbn-bench", "traffic", f"mqtt://{lab.ask('addr', hop, 'a')}",
                           f"mqtt://{lab.ask('addr', hop, 'ops')}", *traffic_options(load, seconds + 5))
        has_moved = bool(wait_for(lambda: self.next_hop() != hop, seconds))
        sender.stop()
        self.moves += has_moved
        return has_moved


def with_monitors(lab: Lab, load: float) -> Outcome:
    mesh = lab.mesh()
    for host in "abc":
        start_broker(lab, host)
        mesh = mesh.replace(f"[broker {host}]\n", f"[broker {host}]\nurl = mqtt://127.0.0.1\n")
        for peer in set("abc") - {host}:
            link = f"[link {host} -> {peer}]\n"
            mesh = mesh.replace(link, f"{link}url = mqtt://{lab.ask('addr', peer, host)}\n")
    aggregator = Aggregator(lab)
    aggregator.follow_events()
    for host in "abc":
        aggregator.monitor(host, mesh)
    time.sleep(15)
    narrow(lab)
    began, follower = time.monotonic(), Follower(aggregator)
    while follower.send(load, began + OVERLOAD_S - time.monotonic()):
        pass
    ended, moves, events = time.monotonic(), follower.moves, count_reroutes(aggregator, began)
    is_back = follower.next_hop() == "b" or follower.send(LIGHT_LOAD, RETURN_S)
    return Outcome(moves, events, None, 0, time.monotonic() - ended if is_back else None,
                   saturation_alerts(aggregator))


def run(setup: str, load: float) -> Outcome:
    with Lab(*TRIANGLE) as lab:
        for near, far in lab.links:
            lab.set_both(near, far, "delay=10ms")
        if setup == "monitors":
            return with_monitors(lab, load)
        return with_routers(lab, load, monitored=setup == "aggregator")


def is_met(outcome: Outcome) -> bool:
    return (1 <= outcome.moves <= 3 and (outcome.events or 0) <= 3 and (outcome.p99_ms or 0) < 200
            and not outcome.faults and not outcome.alerts and outcome.back_s is not None)


def main(words: list[str]) -> int:
    setups = [word for word in words if word in SETUPS] or list(SETUPS)
    try:
        loads = [float(word) for word in words if word not in SETUPS] or list(LOADS)
    except ValueError:
        sys.exit(__doc__)
    table = Table("Setup", "Load", "Moves (≤ 3)", "Reroute events (≤ 3)", "p99, ms (< 200)",
                  "Lost or repeated", "Back after, s (≤ 120)", "Alerts")
    for setup in setups:
        # A lab is named for its process.
        with ProcessPoolExecutor(len(loads), max_tasks_per_child=1) as pool:
            for load, outcome in zip(loads, pool.map(run, [setup] * len(loads), loads)):
                figures = (outcome.moves, outcome.events, outcome.p99_ms, outcome.faults, outcome.back_s)
                table.row(is_met(outcome), setup, f"{load:g}",
                          *("-" if figure is None else f"{figure:.0f}" for figure in figures),
                          ", ".join(outcome.alerts) or "none")
    return table.missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
