"""The routers' rate, delay and CPU beside Mosquitto's own bridges. `bench/router.py speed` runs it."""
import json
import statistics
import sys
from dataclasses import dataclass
from typing import Any

from lab import BIN, Lab, Program, Table

TOPICS = "bench/#"
PUBLISHERS = 4
MESSAGES = 50_000  # in one turn
ROUNDS = 4  # Each carrier has two turns in a round.
PAYLOADS = {"readings": "--json", "random bytes": "--random"}
MOST_CPU_SHARE = 0.25
MOST_ADDED_MS = 2
MOST_MEGABYTES = 40


@dataclass
class Course:
    name: str
    hops: int
    least_ratio: float  # of the routers' rate to the bridges'
    delay_ms: int = 0


COURSES = Course("one hop", 1, 0.9), Course("three hops", 3, 1.3), Course("a 50 ms link", 1, 0.9, 50)


@dataclass
class Site:
    name: str
    host: str  # in the lab
    address: str
    port: int  # its broker's

    @property
    def url(self) -> str:
        return f"mqtt://{self.address}:{self.port}"


@dataclass
class Turn:
    rate: float
    router_cpu_s: float
    broker_cpu_s: float


def place_sites(lab: Lab, course: Course, first_port: int) -> list[Site]:
    """The lab's wire costs CPU for each packet, which would slow bridges most. So only a delay uses it."""
    if course.delay_ms:
        return [Site(host, host, lab.ask("addr", host, other), first_port)
                for host, other in (("a", "b"), ("b", "a"))]
    return [Site(name, "a", "127.0.0.1", first_port + i) for i, name in enumerate("abcd"[:course.hops + 1])]


class Chain:
    """Brokers in a row, and what carries messages from the first to the last."""
    name: str

    def __init__(self, lab: Lab, sites: list[Site]) -> None:
        self.lab, self.sites = lab, sites
        self.folder = lab.folder / str(sites[0].port)
        self.folder.mkdir()
        self.brokers: list[Program] = []
        self.routers: list[Program] = []

    def start_broker(self, site: Site, settings: str = "") -> None:
        # Nothing holds the publishers back, so a broker with a bounded queue would drop messages.
        path = self.folder / f"{site.name}.mosquitto"
        path.write_text(f"user root\nlistener {site.port}\nallow_anonymous true\nset_tcp_nodelay true\n"
                        f"max_queued_messages 0\n{settings}")
        self.brokers.append(self.lab.start(site.host, "/usr/sbin/mosquitto", "-c", path))
        self.lab.await_port(site.host, site.port)

    def send(self, *options: object) -> dict[str, Any]:
        """Returns the last line of `kbn-bench traffic`, if each message has arrived once and in order."""
        first, last = self.sites[0], self.sites[-1]
        host, urls = first.host, [first.url, last.url]
        if first.host != last.host:
            host = "ops"
            urls = [f"mqtt://{self.lab.ask('addr', site.host, 'ops')}:{site.port}" for site in (first, last)]
        traffic = self.lab.start(host, BIN / "kbn-bench", "traffic", *urls, *options)
        end: dict[str, Any] = json.loads(traffic.result().splitlines()[-1])
        if not end["sent"] or end["received"] != end["sent"] or end["repeated"] or end["disordered"]:
            sys.exit(f"messages were lost, repeated or out of order ({self.name}): {end}")
        return end

    def cpu_seconds(self) -> tuple[float, float]:
        return (sum(router.cpu_seconds() for router in self.routers),
                sum(broker.cpu_seconds() for broker in self.brokers))

    def flood(self, payload: str) -> Turn:
        routers_s, brokers_s = self.cpu_seconds()
        end = self.send(payload, "--publishers", PUBLISHERS, "--rate", 0, "--count", MESSAGES,
                        "--ahead", MESSAGES, "--seconds", 120)
        routers_end_s, brokers_end_s = self.cpu_seconds()
        return Turn(end["rate"], routers_end_s - routers_s, brokers_end_s - brokers_s)


class Bridges(Chain):
    name = "bridges"

    def __init__(self, lab: Lab, sites: list[Site]) -> None:
        super().__init__(lab, sites)
        self.start_broker(sites[-1])
        for near, far in reversed(list(zip(sites, sites[1:]))):
            self.start_broker(near, f"connection {near.name}\naddress {far.address}:{far.port}\n"
                                    f"bridge_protocol_version mqttv50\ntopic {TOPICS} out 1\n")


class Routers(Chain):
    """They meet through each other's brokers."""
    name = "through brokers"

    def __init__(self, lab: Lab, sites: list[Site]) -> None:
        super().__init__(lab, sites)
        self.path = self.folder / "mesh.conf"
        self.path.write_text("".join(map(self.section, sites)))
        for site in sites:
            self.start_broker(site)
        for site in sites:
            self.routers.append(lab.start(site.host, BIN / "kbn-router", "--config", self.path, "--broker",
                                          site.name, "--data", self.folder / site.name, *self.keys(site)))

    def section(self, site: Site) -> str:
        following = self.sites[self.sites.index(site) + 1:]
        role = f"peers = {following[0].name}" if following else f"topics = {TOPICS}"
        return (f"[broker {site.name}]\nhost = {site.address}\nprobe_port = {site.port + 1000}\n"
                f"url = {site.url}\n{role}\n")

    def keys(self, site: Site) -> list[object]:
        return []


class DirectRouters(Routers):
    """They meet by TLS."""
    name = "direct links"

    def section(self, site: Site) -> str:
        return super().section(site) + f"router_port = {site.port + 2000}\n"

    def keys(self, site: Site) -> list[object]:
        local = self.folder / f"{site.name}.local.conf"
        if not local.exists():
            self.lab.start("ops", BIN / "kbnctl", "init", "--config", self.path, "--data",
                           self.folder / "aggregator").result()
        return ["--local", local]


def race(chains: list[Chain], payload: str) -> list[list[Turn]]:
    """The order of the turns is ABBA, so that a drift in the machine's speed falls on all alike."""
    turns: dict[Chain, list[Turn]] = {chain: [] for chain in chains}
    for chain in (chains + chains[::-1]) * ROUNDS:
        turns[chain].append(chain.flood(payload))
    return list(turns.values())


def median_rate(turns: list[Turn]) -> float:
    return statistics.median(turn.rate for turn in turns)


def compare_rates(table: Table, course: Course, chains: list[Chain], payload: str) -> None:
    bridged, *routed = race(chains, PAYLOADS[payload])
    for chain, turns in zip(chains[1:], routed):
        where = f"{course.name}, {payload}, {chain.name}"
        theirs, ours = median_rate(bridged), median_rate(turns)
        table.row(ours >= course.least_ratio * theirs, where, "Messages a second", f"{ours:,.0f}",
                  f"bridges: {theirs:,.0f}", f"{ours / theirs:.2f} times", course.least_ratio)
        routers_us = statistics.mean(turn.router_cpu_s for turn in turns) / MESSAGES * 1e6
        brokers_us = statistics.mean(turn.broker_cpu_s for turn in turns) / MESSAGES * 1e6
        cells = (where, "CPU a message", f"{routers_us:.2f} µs", f"their brokers: {brokers_us:.2f} µs",
                 f"{routers_us / brokers_us:.2f} times")
        if isinstance(chain, DirectRouters):
            table.note(*cells, "")
        else:
            table.row(routers_us <= MOST_CPU_SHARE * brokers_us, *cells, MOST_CPU_SHARE)


def compare_delays(table: Table, course: Course, chains: list[Chain]) -> None:
    theirs, *routed = [chain.send("--json", "--seconds", 2)["median_ms"] for chain in chains]
    for chain, ours in zip(chains[1:], routed):
        table.row(ours - theirs <= MOST_ADDED_MS, f"{course.name}, {chain.name}", "Median delay",
                  f"{ours:.2f} ms", f"bridges: {theirs:.2f} ms", f"{ours - theirs:+.2f} ms",
                  f"+{MOST_ADDED_MS} ms")


def speed() -> bool:
    table = Table("Course", "Figure", "Routers", "Beside", "Result", "Target")
    megabytes = 0.0
    for course in COURSES:
        with Lab("a-b") as lab:
            lab.set_both("a", "b", f"delay={course.delay_ms / 2}ms")
            chains = [kind(lab, place_sites(lab, course, 2000 + 10 * i))
                      for i, kind in enumerate((Bridges, Routers, DirectRouters))]
            compare_delays(table, course, chains)
            for payload in PAYLOADS:
                compare_rates(table, course, chains, payload)
            routers = [router for chain in chains for router in chain.routers]
            megabytes = max(megabytes, *(router.peak_megabytes() for router in routers))
    table.row(megabytes < MOST_MEGABYTES, "all", "Peak memory of a router", f"{megabytes:.1f} MB", "", "",
              f"{MOST_MEGABYTES} MB")
    return not table.missed
