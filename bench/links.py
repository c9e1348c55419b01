#!/usr/bin/python3
"""What routers make of a link: resends, priorities, and bytes beside a Mosquitto bridge.

    bench/links.py [resends|priorities|bytes]...     (default: all)

Needs root, and an optimised build.
"""
import random
import sys
import time
from typing import Any

from lab import Lab, Table, wait_for
from router import TRIANGLE, Routers, lines_of, start_bridges, start_traffic

URGENT = "[flow urgent]\ntopics = bench/urgent\npriority = high\n"
METERED = "metered = on\n"


def suffer_loss(links: tuple[str, ...], loss: str) -> tuple[dict[str, Any], int]:
    """What a minute of messages has seen with that loss on all links, and how many were resent."""
    with Lab(*links) as lab:
        for near, far in lab.links:
            lab.set_both(near, far, "delay=10ms", f"loss={loss}")
        aggregator = Routers(lab, "b", monitored=True).aggregator
        assert aggregator
        end = lines_of(start_traffic(lab, "b", "--seconds", 60))[-1]
        time.sleep(3)  # A router tells its counters every 2 s.
        routers = aggregator.get("/api/v1/routers?format=json")["routers"]
        origin = next(each for each in routers if each["broker"] == "a")
        return end, sum(link["resent"] for link in origin["links"])


def resends() -> bool:
    table = Table("Links", "Resent", "Target", "p99 delay", "Lost", "Repeated", "Out of order")
    for name, links, loss, most in (("A quiet triangle", TRIANGLE, "0%", 0.01),
                                    ("One link with 5% loss", ("a-b",), "5%", 0.1),
                                    ("A triangle with 5% loss on each", TRIANGLE, "5%", 0.1)):
        end, resent = suffer_loss(links, loss)
        lost = end["sent"] - end["received"]
        intact = end["sent"] and not (lost or end["repeated"] or end["disordered"])
        table.row(intact and resent <= most * end["sent"], name, f"{resent} of {end['sent']}", f"{most:.0%}",
                  f"{end['p99_ms']:.0f} ms", lost, end["repeated"], end["disordered"])
    return not table.missed


def priorities() -> bool:
    """Twenty high messages a second go beside a burst of 30 MB, for as long as that takes."""
    table = Table("High messages", "Median", "Latest", "Target", "The 30 MB took", "The wire's time")
    sizes = [100000] * 100 + [10000000] + [100000] * 100
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "rate=10mbit", "delay=10ms")
        Routers(lab, "b", more=URGENT)
        for number, size in enumerate(sizes):
            (lab.folder / f"bulk{number:03}").write_bytes(random.Random(number).randbytes(size))
        bulk = lab.start("b", "stdbuf", "-oL", "mosquitto_sub", "-d", "-t", "bench/bulk", "-C", len(sizes),
                         "-F", "%l B")
        wait_for(lambda: "SUBACK" in bulk.text(), 20)
        urgent = start_traffic(lab, "b", "--topic", "bench/urgent", "--rate", 20, "--seconds", 28)
        wait_for(urgent.text, 20)
        began = time.monotonic()
        lab.start("a", "sh", "-c",
                  f"for each in {lab.folder}/bulk*; do mosquitto_pub -t bench/bulk -q 1 -f $each; done")
        is_whole = wait_for(lambda: bulk.child.poll() == 0, 90)
        seconds = time.monotonic() - began
        end = lines_of(urgent)[-1]
        table.row(bool(is_whole) and end["received"] == end["sent"] and end["max_ms"] <= 500, end["received"],
                  f"{end['median_ms']:.0f} ms", f"{end['max_ms']:.0f} ms", "500 ms", f"{seconds:.1f} s",
                  f"{sum(sizes) * 8 / 10e6:.0f} s")
    return not table.missed


def carry_readings(carrier: str, link: str = "", more: str = "") -> tuple[float, dict[str, Any]]:
    """The IP bytes both ways for each reading, and what the readings have seen."""
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "delay=10ms")
        if carrier == "bridge":
            start_bridges(lab)
        else:
            Routers(lab, "b", more=more, link=link)
        traffic = start_traffic(lab, "b", "--json", "--seconds", 20)
        wait_for(traffic.text, 20)
        lab.set_both("a", "b", "zero")
        lines = lines_of(traffic)
        end = lines[-1]
        if end["received"] != end["sent"]:
            sys.exit(f"the {carrier} has lost messages: {end}")
        carried = lab.stats("a", "b")["bytes"] + lab.stats("b", "a")["bytes"]
        # Those of the first half second may have crossed before the counters were reset.
        return carried / (end["sent"] - lines[1]["sent"]), end


def few_bytes() -> bool:
    table = Table("Carrier", "Bytes for a reading", "Beside the bridge", "Target", "Median delay",
                  "p99 delay")
    theirs, end = carry_readings("bridge")

    def cells(name: str, size: float, target: object, end: dict[str, Any]) -> tuple[object, ...]:
        return (name, f"{size:.0f}", f"{size / theirs:.2f}", target, f"{end['median_ms']:.1f} ms",
                f"{end['p99_ms']:.1f} ms")

    table.note(*cells("A bridge", theirs, "", end))
    for name, link, most in ("Routers", "", 0.8), ("Routers on a metered link", METERED, 0.25):
        ours, end = carry_readings("router", link)
        table.row(ours <= most * theirs, *cells(name, ours, most, end))
    ours, end = carry_readings("router", more="[router]\ncompression = off\n")
    table.note(*cells("Routers without compression", ours, "", end))
    return not table.missed


if __name__ == "__main__":
    parts = {"resends": resends, "priorities": priorities, "bytes": few_bytes}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))
