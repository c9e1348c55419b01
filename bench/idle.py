#!/usr/bin/python3
"""What idle links cost in IP bytes, with monitors and routers at default settings, scaled to 30 days.

Four small meshes run side by side, each with the keys of `kbnctl init`, HTTPS and a pair of aggregators.
The lab's wires count the bytes. It takes nine minutes, and needs root. The split by purpose is
KBN's own count, which at a thrifty site is two minutes old, and so takes in the start.
With --failover, it times instead how soon a message leaves a metered link that has died while idle.
With KBN_DIRECT=1, the links are direct.
"""
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any, Optional

from lab import BIN, Lab, Table, wait_for
from router import ROUTER_PORT

MONTH_S = 30 * 86400
SETTLING_S = 50
WINDOW_S = 480  # The periods of metered links divide it.
# These two do not, so the map and the first bandwidth tests are added by their size.
MAP_REFRESH_S, STEADY_TESTS_S = 600, 3600
MAP_OVERHEAD_BYTES = 1200
PURPOSES = {"probe": "probes", "bandwidth_test": "tests", "report": "reports", "heartbeat": "heartbeats",
            "routing": "routing", "message": "messages"}


class Mesh:
    """Sites with a broker, a monitor and a router each, and two aggregators on the host `at`."""

    def __init__(self, lab: Lab, sections: str, hosts: dict[str, str], at: str, address: str,
                 port: int) -> None:
        self.lab, self.at, self.folder = lab, at, lab.folder / min(hosts)
        self.folder.mkdir()
        self.url = f"https://{address}:{port}"
        brokers = "".join(f"[broker {site}]\nhost = {host}\nurl = mqtt://{host}\ntopics = plant/#\n"
                          f"{ROUTER_PORT}" for site, host in hosts.items())
        config = self.folder / "mesh.conf"
        urls = f"{self.url}, https://{address}:{port + 1}"
        config.write_text(f"[aggregator]\nurl = {urls}\n{brokers}{sections}")
        subprocess.run([BIN / "kbnctl", "init", "--data", "0"], cwd=self.folder, check=True,
                       capture_output=True)
        for number in 0, 1:
            lab.start(at, BIN / "kbn-aggregator", "--config", config, "--data", self.folder / str(number),
                      "--local", self.folder / "kbn-aggregator.local.conf",
                      "--listen", f"{address}:{port + number}")
            lab.await_port(at, port + number)
        (self.folder / "mosquitto.conf").write_text("listener 1883\nallow_anonymous true\n")
        for site in hosts:
            lab.start(site, "/usr/sbin/mosquitto", "-c", self.folder / "mosquitto.conf")
            lab.await_port(site, 1883)
        for site in hosts:
            for program in "kbn-monitor", "kbn-router":
                lab.start(site, BIN / program, "--config", config, "--broker", site, "--local",
                          self.folder / f"{site}.local.conf", "--data", self.folder / f"{site}-{program}")

    def get(self, path: str) -> str:
        token = (self.folder / "0" / "admin.token").read_text().strip()
        return self.lab.ask("run", self.at, "curl", "-sSf", "--noproxy", "*",
                            "--cacert", self.folder / "kbn-authority.crt",
                            "-H", f"Authorization: Bearer {token}",
                            f"{self.url}/api/v1/{path}?format=json")

    def link(self, near: str, far: str, name: Optional[str]) -> dict[str, Any]:
        brokers = json.loads(self.get("network"))["brokers"]
        return next((link for broker in brokers for link in broker["links"]
                     if (link["from"], link["to"], link.get("name")) == (near, far, name)), {})

    def alerts(self) -> list[str]:
        return [alert["rule"] for alert in json.loads(self.get("alerts"))["alerts"]]


@dataclass
class Reading:
    time_s: float
    wire_bytes: float
    counted: dict[str, float]


@dataclass
class Case:
    title: str
    near: str
    far: str
    name: Optional[str]
    target_mb: Optional[int]
    mesh: Mesh
    carries_map: bool = False

    def read(self) -> Reading:
        lab, link = self.mesh.lab, self.mesh.link(self.near, self.far, self.name)
        return Reading(time.monotonic(),
                       lab.stats(self.near, self.far)["bytes"] + lab.stats(self.far, self.near)["bytes"],
                       {title: link.get(f"month_{purpose}_bytes", 0) for purpose, title in PURPOSES.items()})


def start_cases(lab: Lab) -> list[Case]:
    def ends(near: str, far: str) -> dict[str, str]:
        return {near: lab.ask("addr", near, far), far: lab.ask("addr", far, near)}

    def watched(sections: str, hosts: dict[str, str], port: int) -> Mesh:
        return Mesh(lab, sections, hosts, "ops", lab.ask("addr", "ops"), port)

    def beside_a_free_link(near: str, far: str, setting: str, port: int) -> Mesh:
        """The free link and the reports take the lab's management network, and not the wire."""
        line = ends(near, far)
        sections = "".join(f"[link {a} -> {b}]\n[link {a} -> {b} lte]\n{setting} = on\nhost = {line[b]}\n"
                           for a, b in ((near, far), (far, near)))
        return watched(sections, {site: lab.ask("addr", site) for site in line}, port)

    return [
        Case("An ordinary link", "a", "b", None, None, watched("[link a -> b]\n", ends("a", "b"), 8460)),
        Case("A standby link", "c", "d", "lte", 60, beside_a_free_link("c", "d", "standby", 8462)),
        Case("A metered link", "e", "f", "lte", 150, beside_a_free_link("e", "f", "metered", 8464)),
        Case("A site on one metered uplink", "g", "h", None, 400,
             Mesh(lab, "[link g -> h]\nmetered = on\n", ends("g", "h"), "h", lab.ask("addr", "h", "g"), 8460),
             carries_map=True),
    ]


def add_row(table: Table, case: Case, first: Reading, last: Reading) -> None:
    scale = MONTH_S / (last.time_s - first.time_s) / 1e6
    parts = {title: (last.counted[title] - size) * scale for title, size in first.counted.items()}
    month_mb = (last.wire_bytes - first.wire_bytes) * scale - parts["tests"]
    parts["tests"] = first.counted["tests"] * MONTH_S / STEADY_TESTS_S / 1e6
    map_bytes = len(case.mesh.get("map")) + MAP_OVERHEAD_BYTES if case.carries_map else 0
    parts["the map"] = map_bytes * MONTH_S / MAP_REFRESH_S / 1e6
    month_mb += parts["tests"] + parts["the map"]
    alerts = case.mesh.alerts()
    table.row(not alerts and month_mb <= (case.target_mb or month_mb), case.title,
              ", and ".join([f"{month_mb:,.0f}", *alerts]), case.target_mb or "none",
              ", ".join(f"{title} {size:,.0f}" for title, size in parts.items() if size),
              f"{sum(last.counted.values()) / last.wire_bytes:.0%} of the wire's")


def measure_idle() -> int:
    with Lab("a-b", "c-d", "e-f", "g-h") as lab:
        for near, far in lab.links:
            lab.set_both(near, far, "delay=10ms", "rate=20mbit")
        cases = start_cases(lab)
        table = Table("Idle", "MB in 30 days", "Target", "MB by purpose", "KBN's count since the start")
        time.sleep(SETTLING_S)
        before = [case.read() for case in cases]
        time.sleep(WINDOW_S)
        for case, first, last in zip(cases, before, [case.read() for case in cases]):
            add_row(table, case, first, last)
    return table.missed


def measure_failover() -> int:
    with Lab("a-b", "a-c", "b-c") as lab:
        for near, far in lab.links:
            lab.set_both(near, far, "delay=10ms")
        sections = "".join(f"[link {near} -> {far}]\nhost = {lab.ask('addr', far, near)}\nmetered = on\n"
                           for pair in lab.links for near, far in (pair, pair[::-1]))
        hosts = {site: lab.ask("addr", site) for site in "abc"}
        Mesh(lab, sections, hosts, "ops", lab.ask("addr", "ops"), 8460)
        subscriber = lab.start("b", "mosquitto_sub", "-t", "plant/#", "-q", 1)
        table = Table("Situation", "Result", "Target")
        time.sleep(30)
        before = lab.stats("a", "b")["bytes"]
        lab.ask("run", "a", "mosquitto_pub", "-t", "plant/x", "-q", 1, "-m", os.urandom(5000).hex())
        if not wait_for(subscriber.text, 20) or lab.stats("a", "b")["bytes"] - before < 5000:
            sys.exit("a message did not take the direct link while that worked")
        time.sleep(20)
        lab.ask("cut", "a", "b")
        began = time.monotonic()
        lab.ask("run", "a", "mosquitto_pub", "-t", "plant/x", "-q", 1, "-m", "waiting")
        arrived = wait_for(lambda: "waiting" in subscriber.text(), 120)
        seconds = time.monotonic() - began
        table.row(bool(arrived) and seconds <= 5, "A message finds its metered link dead",
                  f"arrives after {seconds:.2f} s" if arrived else "does not arrive", "5 s")
    return table.missed


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--failover"]):
        sys.exit(__doc__)
    sys.exit(measure_failover() if sys.argv[1:] else measure_idle())
