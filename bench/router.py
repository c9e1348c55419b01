#!/usr/bin/python3
"""The router under faults, and its speed beside Mosquitto's own bridges.

    bench/router.py [faults|large|speed]...     (default: all)

Needs root, and an optimised build. With KBN_DIRECT=1, `faults`, `large` and bench/links.py use direct links.
"""
import json
import os
import random
import sys
import time
from typing import Any, Callable

from lab import BIN, Aggregator, Lab, Program, Table, wait_for
from speed import speed

TOPICS = "bench/#"
TRIANGLE = ("a-b", "a-c", "c-b")
REDUNDANT = f"[flow twice]\ntopics = {TOPICS}\nredundant = on\n"
# A message takes 20 ms by the detour. One that enters the slow link takes 160, or about 100 if it is resent.
SLOW_MS = 60
ROUTER_PORT = "router_port = 8630\n" if os.environ.get("KBN_DIRECT") else ""


def start_broker(lab: Lab, host: str, settings: str = "") -> None:
    path = lab.folder / f"{host}.mosquitto"
    path.write_text(f"user root\nlistener 1883\nallow_anonymous true\nset_tcp_nodelay true\n{settings}")
    lab.start(host, "/usr/sbin/mosquitto", "-c", path)
    lab.await_port(host, 1883)


def start_bridges(lab: Lab) -> None:
    start_broker(lab, lab.links[-1][1])
    for near, far in reversed(lab.links):
        start_broker(lab, near, f"connection {near}\naddress {lab.ask('addr', far, near)}\n"
                                f"bridge_protocol_version mqttv50\ntopic {TOPICS} out 1\n")


class Routers:
    """A broker and a router at each host. Only `wanting` asks for messages.

    `more` has sections for the mesh file, and `link` has settings for the link from a to b.
    """

    def __init__(self, lab: Lab, wanting: str, monitored: bool = False, more: str = "",
                 link: str = "") -> None:
        self.lab, self.path = lab, lab.folder / "mesh.conf"
        self.hosts = sorted({host for link in lab.links for host in link})
        mesh = lab.mesh().replace(f"[broker {wanting}]\n", f"[broker {wanting}]\ntopics = {TOPICS}\n")
        mesh = mesh.replace("[link a -> b]\n", f"[link a -> b]\n{link}") + more
        for host in self.hosts:
            start_broker(lab, host)
            header = f"[broker {host}]\n"
            mesh = mesh.replace(header, f"{header}url = mqtt://127.0.0.1\n{ROUTER_PORT}")
        self.aggregator = Aggregator(lab) if monitored else None
        self.monitors = {host: self.aggregator.monitor(host, mesh)
                         for host in self.hosts} if self.aggregator else {}
        self.path.write_text((self.aggregator.section if self.aggregator else "") + mesh)
        if ROUTER_PORT:
            lab.start("ops", BIN / "kbnctl", "init", "--config", self.path, "--data",
                      lab.folder / "unused").result()
        self.routers: dict[str, Program] = {}
        for host in self.hosts:
            self.start(host)
        time.sleep(4 if monitored else 1)

    def start(self, host: str) -> None:
        token = ["--token-file", self.aggregator.token_path] if self.aggregator else []
        keys = ["--local", self.lab.folder / f"{host}.local.conf"] if ROUTER_PORT else []
        self.routers[host] = self.lab.start(host, BIN / "kbn-router", "--config", self.path, "--broker", host,
                                            "--data", self.lab.folder / host, *token, *keys)


def start_traffic(lab: Lab, to: str, *options: object) -> Program:
    urls = [f"mqtt://{lab.ask('addr', host, 'ops')}" for host in ("a", to)]
    return lab.start("ops", BIN / "kbn-bench", "traffic", *urls, *options)


def lines_of(traffic: Program) -> list[dict[str, Any]]:
    return [json.loads(line) for line in traffic.result().splitlines()]


def suffer(fault: Callable[[Routers], object], links: tuple[str, ...] = TRIANGLE, seconds: int = 5,
           more: str = "") -> tuple[float, list[dict[str, Any]]]:
    """Returns when the fault came, and what 200 messages a second from a to b saw of it."""
    with Lab(*links) as lab:
        for near, far in lab.links:
            lab.set_both(near, far, "delay=10ms")
        routers = Routers(lab, "b", monitored=True, more=more)
        traffic = start_traffic(lab, "b", "--seconds", seconds)
        wait_for(lambda: traffic.text().count("\n") >= 4, 20)
        began = time.monotonic()
        fault(routers)
        return began, lines_of(traffic)


def cut(routers: Routers) -> None:
    routers.lab.ask("cut", "a", "b")


def cut_unwatched(routers: Routers) -> None:
    assert routers.aggregator
    for program in routers.aggregator.program, *routers.monitors.values():
        program.child.kill()
    cut(routers)


def slow_down(routers: Routers) -> None:
    routers.lab.set_both("a", "b", "delay=160ms")


def slow_down_unwatched(routers: Routers) -> None:
    assert routers.aggregator
    routers.aggregator.program.child.kill()
    slow_down(routers)


def crash(host: str) -> Callable[[Routers], None]:
    def fault(routers: Routers) -> None:
        routers.routers[host].child.kill()
        time.sleep(1.9)
        routers.start(host)
    return fault


def faults() -> bool:
    table = Table("Fault", "Figure", "Target", "Lost", "Repeated", "Out of order")

    def row(name: str, met: bool, figure: str, target: str, end: dict[str, Any],
            may_repeat: bool = False) -> None:
        lost = end["sent"] - end["received"]
        intact = end["sent"] and not (lost or end["disordered"] or end["repeated"] and not may_repeat)
        table.row(met and intact, name, figure, target, f"{lost} of {end['sent']}", end["repeated"],
                  end["disordered"])

    delays: list[tuple[str, Callable[[Routers], object], str, int]] = [
        ("Silent cut", cut, "", 350),
        ("Silent cut, one direction", lambda routers: routers.lab.ask("set", "b", "a", "down=1"), "", 350),
        ("Silent cut, aggregator and monitors killed", cut_unwatched, "", 350),
        ("Silent cut, redundant flow", cut, REDUNDANT, 80),
        ("300 ms slower, redundant flow", slow_down, REDUNDANT, 80),
        ("One monitor killed", lambda routers: routers.monitors["b"].child.kill(), "", 200)]
    for name, fault, more, most_ms in delays:
        end = suffer(fault, seconds=8, more=more)[1][-1]
        row(name, end["max_ms"] <= most_ms, f"latest message {end['max_ms']:.0f} ms", f"{most_ms} ms", end)
    for name, fault in ("300 ms slower", slow_down), ("300 ms slower, aggregator killed",
                                                      slow_down_unwatched):
        began, lines = suffer(fault, seconds=20)
        # A line tells of the quarter of a second before it, so the figure is an upper bound.
        slow = [line["time"] for line in lines[:-1] if line["max_ms"] > SLOW_MS]
        left = max(slow, default=began) - began
        row(name, 0 < left <= 1, f"last slow message within {left:.2f} s", "1 s", lines[-1])
    for role, host in ("origin's", "a"), ("transit", "c"), ("destination's", "b"):
        end = suffer(crash(host), links=TRIANGLE[1:])[1][-1]
        row(f"SIGKILL of the {role} router", True, f"longest pause {end['pause_ms'] / 1000:.2f} s",
            "none lost", end, True)
    return not table.missed


def carry(lab: Lab, size: int, meanwhile: Callable[[float], None] = lambda seconds: None) -> float:
    """The seconds that one message takes from a to b, or infinity. `meanwhile` gets the time so far."""
    path, topic = lab.folder / "payload", f"bench/large/{size}"
    path.write_bytes(random.Random(size).randbytes(size))
    subscriber = lab.start("b", "stdbuf", "-oL", "mosquitto_sub", "-d", "-t", topic, "-C", 1, "-F", "%l B")
    wait_for(lambda: "SUBACK" in subscriber.text(), 20)
    began = time.monotonic()
    lab.start("a", "mosquitto_pub", "-t", topic, "-q", 1, "-f", path)
    while subscriber.child.poll() is None and time.monotonic() < began + 90:
        meanwhile(time.monotonic() - began)
        time.sleep(0.01)
    return time.monotonic() - began if f"\n{size} B" in subscriber.text() else float("inf")


def large() -> bool:
    table = Table("Link", "Message", "Time", "The wire's time", "Target")
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "rate=30mbit", "delay=10ms")
        Routers(lab, "b")
        start_traffic(lab, "b", "--rate", 10, "--seconds", 200)
        for size in 1, 15:
            seconds, wire_s = carry(lab, size * 1000000), size * 8 / 30
            cells = ("30 Mbit/s and 20 ms, with 10 small messages a second", f"{size} MB", f"{seconds:.2f} s",
                     f"{wire_s:.2f} s")
            if size == 1:
                table.note(*cells, "")
            else:
                table.row(seconds <= 1.5 * wire_s, *cells, f"{1.5 * wire_s:.0f} s")
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "rate=2mbit", "delay=10ms")
        Routers(lab, "b")
        changes = [change for start in range(4, 100, 10)
                   for change in ((start, "cut"), (start + 1.5, "heal"))]

        def drop_out(seconds: float) -> None:
            if seconds >= changes[0][0]:
                lab.ask(changes.pop(0)[1], "a", "b")

        seconds = carry(lab, 3000000, drop_out)
        table.row(seconds <= 30, "2 Mbit/s, cut for 1.5 s in every 10", "3 MB", f"{seconds:.2f} s", "12.00 s",
                  "30 s")
    return not table.missed


if __name__ == "__main__":
    parts = {"faults": faults, "large": large, "speed": speed}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))
