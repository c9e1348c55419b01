#!/usr/bin/python3
"""How soon routes follow faults: three monitors in a triangle and an aggregator, at default settings.

Beside the triangle, other monitors watch a lossy and a slow link for the whole run. Needs root.
With --brokers, each host has a Mosquitto that its peers ask too, and at the end one monitor is killed.
"""
import re
import sys
import time
from typing import Callable, Optional

from lab import Aggregator, Lab, Table, wait_for

TRIANGLE = [("a", "b"), ("b", "c"), ("a", "c")]


def seconds_until_next_hop(aggregator: Aggregator, hop: str, change: Callable[[], object]) -> Optional[float]:
    """From the change until an event moves a's route to b onto `hop`."""
    seen, start = len(aggregator.events), time.monotonic()
    change()

    def moved() -> Optional[float]:
        return next(
            (at for at, kind, event in aggregator.events[seen:]
             if kind == "reroute" and event["from"] == "a" and any(move["to"] == "b" and move["next"] == hop
                                                                   for move in event["changes"])), None)

    at = wait_for(moved, 90)
    return at - start if at else None


def start_brokers(lab: Lab) -> None:
    config = lab.folder / "mosquitto.conf"
    config.write_text("listener 1883\nallow_anonymous true\n")
    for host in "abcdefg":
        lab.start(host, "/usr/sbin/mosquitto", "-c", config)
        lab.await_port(host, 1883)


def expect_quiet(table: Table, aggregator: Aggregator, title: str, seconds: int) -> None:
    seen = len(aggregator.events)
    time.sleep(seconds)
    reroutes = sum(kind == "reroute" for _, kind, _ in aggregator.events[seen:])
    table.row(not reroutes, title, f"{reroutes} reroutes", "none")


def main() -> int:
    brokers = sys.argv[1:] == ["--brokers"]
    if sys.argv[1:] and not brokers:
        sys.exit(__doc__)
    with Lab("a-b", "b-c", "a-c", "d-e", "f-g") as lab:
        for (a, b), delay in zip(TRIANGLE, ("10ms", "12ms", "15ms")):
            lab.set_both(a, b, f"delay={delay}", "jitter=1ms")
        lab.set_both("d", "e", "delay=10ms", "loss=20%")
        lab.set_both("f", "g", "delay=400ms")
        aggregator = Aggregator(lab)
        aggregator.follow_events()
        triangle, others = lab.mesh(TRIANGLE), lab.mesh([("d", "e"), ("f", "g")])
        if brokers:
            start_brokers(lab)
            triangle, others = (re.sub(r"\[broker (.)\]\n", r"\g<0>url = mqtt://\1\n", mesh)
                                for mesh in (triangle, others))
        monitors = [aggregator.monitor(host, triangle) for host in "abc"]
        watchers = {host: lab.monitor(host, others) for host in "defg"}
        table = Table("Situation", "Result", "Target")

        time.sleep(5)
        expect_quiet(table, aggregator, "A quiet minute", 60)

        steps: list[tuple[str, str, int, Callable[[], object]]] = [
            ("A link is cut", "c", 2, lambda: lab.ask("cut", "a", "b")),
            ("It is healed", "b", 60, lambda: lab.ask("heal", "a", "b")),
            ("300 ms are added to it", "c", 5, lambda: lab.ask("set", "a", "b", "delay=310ms")),
            ("They are taken away", "b", 60, lambda: lab.ask("set", "a", "b", "delay=10ms")),
        ]
        for title, hop, target, change in steps:
            seconds = seconds_until_next_hop(aggregator, hop, change)
            result = "no reroute" if seconds is None else f"reroute after {seconds:.2f} s"
            table.row(seconds is not None and seconds <= target, title, result, f"{target} s")
            time.sleep(10 if hop == "c" else 3)
        if brokers:
            monitors[1].child.kill()
            expect_quiet(table, aggregator, "A monitor is killed", 10)

        for title, a, b in (("20% loss each way", "d", "e"), ("An 800 ms round trip", "f", "g")):
            states = [link["state"] for link in watchers[a].links(b) + watchers[b].links(a)]
            table.row("up" in states and "down" not in states, title,
                      f"down in {states.count('down')} of {len(states)} reports", "never")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
