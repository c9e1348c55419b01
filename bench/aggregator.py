#!/usr/bin/python3
"""The aggregator beside VictoriaMetrics, Prometheus and the one-document method, all on loopback.

Usage: bench/aggregator.py [cost] [latency] [document] [scale] [reroute]     (default: all; about 15 minutes)
       KBN_EARLIER=FOLDER bench/aggregator.py earlier       (beside the build in FOLDER; about 8 minutes)
"""
import http.client
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any, Callable, Iterator, NamedTuple

from lxml import etree  # type: ignore[import]

from lab import BIN, Program, Table, wait_for

BROKERS, LINKS, ROUNDS = 1000, 16, 140
# Many links meet each first condition, and hardly any the second.
CONDITIONS = [("rtt_ms > {0}", "loss_pct > 5"), ("jitter_ms > 0.{0}", "rtt_p99_ms > 40{0}"),
              ("bandwidth_mbps < {0}", "broker_rtt_ms > 30{0}"), ("loss_pct >= 1", "rtt_min_ms > 149.{0}")]
RULES = "[aggregator]\nstock_rules = off\n" + "".join(
    f"[rule r{number}]\nwhen = //link[@{first} and @{second}]\n".format(number)
    for number in range(100) for first, second in [CONDITIONS[number % len(CONDITIONS)]])

TABLE = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
<xsl:param name="rows"/><xsl:template match="/"><html><table><xsl:for-each select="//link">
<xsl:sort select="@rtt_ms" data-type="number" order="descending"/><xsl:if test="position() &lt;= $rows">
<tr><xsl:for-each select="@from|@to|@state|@since|@rtt_ms|@jitter_ms|@loss_pct|@bandwidth_mbps|@cost">
<td><xsl:value-of select="."/></td></xsl:for-each></tr></xsl:if></xsl:for-each></table></html></xsl:template>
</xsl:stylesheet>"""


class Server:
    """One of the programs, with a folder of its own."""

    def __init__(self, name: str, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        address, self.data, config = f"127.0.0.1:{self.port}", folder / "data", folder / "config"
        program = BIN / "kbn-aggregator"
        if name == "earlier":
            name, program = "kbn", Path(os.environ["KBN_EARLIER"], "bin", "kbn-aggregator")
        config.write_text(RULES if name == "kbn" else "")
        commands: dict[str, list[object]] = {
            "kbn": [program, "--config", config, "--data", self.data, "--listen", address],
            "victoria-metrics": [name, f"-storageDataPath={self.data}", f"-httpListenAddr={address}"],
            "prometheus": [name, f"--config.file={config}", f"--storage.tsdb.path={self.data}",
                           f"--web.listen-address={address}", "--web.enable-remote-write-receiver"],
        }
        with open(folder / "server.log", "wb") as log:
            child = subprocess.Popen(list(map(str, commands[name])), stdout=log, stderr=log)
        self.program, self.token = Program(child, folder / "server.out"), "none"
        ready = {"kbn": "/healthz", "victoria-metrics": "/health", "prometheus": "/-/ready"}[name]
        if not wait_for(lambda: self.answers(ready), 30):
            sys.exit(f"{name} does not start:\n{self.program.log()}")
        if name == "kbn":
            self.token = (self.data / "admin.token").read_text().strip()

    def answers(self, path: str) -> bool:
        try:
            return self.ask(path).status == 200
        except OSError:
            return False

    def ask(self, path: str, body: str = "") -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("POST" if body else "GET", path, body or None,
                           {"Authorization": f"Bearer {self.token}"})
        return connection.getresponse()

    def report(self, broker: str, links: str) -> None:
        if self.ask("/api/v1/reports", f'<report broker="{broker}">{links}</report>').status != 204:
            sys.exit("a report was refused")

    def load(self, *options: object) -> "subprocess.Popen[bytes]":
        words = [BIN / "kbn-bench", "load", "--port", self.port, "--token", self.token, *options]
        return subprocess.Popen(list(map(str, words)))

    def fill(self, *options: object) -> None:
        if self.load(*options).wait() != 0:
            sys.exit(f"the load failed:\n{self.program.log()}")


@contextmanager
def running(name: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="kbn-bench-") as folder:
        server = Server(name, Path(folder))
        try:
            yield server
        finally:
            server.program.stop()


class Cost(NamedTuple):
    cpu_us: float
    megabytes: float
    disk_bytes: float
    rollup_bytes: float = 0


def sealed_bytes(data: Path, table: str, samples: int, links: int) -> float:
    """Of a sample that has left the journal: whole pages of the table and its indexes."""
    with closing(sqlite3.connect(data / "store.db")) as store:
        (unsealed,), = store.execute("SELECT count(*) FROM journal WHERE kind = 0")
        (size,), = store.execute("SELECT total(pgsize) FROM dbstat WHERE name LIKE ?", [f"{table}%"])
    return float(size / (samples - unsealed * links))


def cost_of(name: str, protocol: str, brokers: int = BROKERS, links: int = LINKS) -> Cost:
    """Of one link sample, with the work that each program does after the last report and as it stops."""
    samples = brokers * links * ROUNDS
    with running(name) as server:
        server.fill("--protocol", protocol, "--brokers", brokers, "--links", links, "--rounds", ROUNDS)
        time.sleep(5)
        megabytes = server.program.peak_megabytes()
        server.program.child.terminate()
        usage = os.wait4(server.program.child.pid, 0)[2]
        disk = sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())
        cpu_us = (usage.ru_utime + usage.ru_stime) / samples * 1e6
        if name != "kbn":
            return Cost(cpu_us, megabytes, disk / samples)
        return Cost(cpu_us, megabytes, sealed_bytes(server.data, "chunks", samples, links),
                    sealed_bytes(server.data, "rollups", samples, links))


def compare(table: Table, what: str, unit: str, ours: float, peer: str, theirs: float, most: float) -> None:
    table.row(ours / theirs <= most, what, f"{ours:,.1f} {unit}", f"{peer}: {theirs:,.1f} {unit}",
              f"{ours / theirs:.2f}", f"≤ {most:.2f}")


def cost(table: Table) -> None:
    """Ours runs right before each peer, since a virtual machine's speed drifts."""
    disk_bytes = rollup_bytes = 0.0
    for name, program, protocol in (("VictoriaMetrics, Influx lines", "victoria-metrics", "influx"),
                                    ("VictoriaMetrics, remote write", "victoria-metrics", "remote-write"),
                                    ("Prometheus, remote write", "prometheus", "remote-write")):
        ours, peer = cost_of("kbn", "kbn"), cost_of(program, protocol)
        compare(table, "CPU a sample", "µs", ours.cpu_us, name, peer.cpu_us, 1 / 3)
        compare(table, "Peak memory", "MB", ours.megabytes, name, peer.megabytes, 1 / 3)
        disk_bytes, rollup_bytes = max(disk_bytes, ours.disk_bytes), max(rollup_bytes, ours.rollup_bytes)
    table.row(disk_bytes <= 12, "Disk a sample, sealed", f"{disk_bytes:.1f} B", "", "", "≤ 12 B")
    compare(table, "Its part of the rollups", "B", rollup_bytes, "the sample", disk_bytes, 0.1)


def milliseconds_until(server: Server, broker: str, links: str, wanted: bytes) -> float:
    with server.ask(f"/api/v1/events?broker={broker}") as stream:
        start = time.perf_counter()
        server.report(broker, links)
        next(line for line in stream if wanted in line)
        return (time.perf_counter() - start) * 1000


def time_a_breach(server: Server) -> float:
    link = '<link to="x" kind="client" rtt_ms="500" loss_pct="9"/>'
    milliseconds = milliseconds_until(server, "probe", link, b'"firing"')
    time.sleep(0.02)
    milliseconds_until(server, "probe", "", b'"resolved"')
    time.sleep(0.02)
    return milliseconds


def time_a_reroute(server: Server, broker: str) -> float:
    ways = '<link to="site-00001" rtt_ms="1" state="{}"/><link to="site-00500" rtt_ms="900"/>'
    milliseconds_until(server, broker, ways.format("up"), b"reroute")
    time.sleep(0.3)
    return milliseconds_until(server, broker, ways.format("down"), b"reroute")


def time_under_load(name: str) -> tuple[list[float], list[float]]:
    """Returns the times from breaches to their events, and from cuts to their reroutes."""
    with running(name) as server:
        # So far that a checkpoint and the sealing of history fall into the measurement.
        server.fill("--rounds", 122)
        background = server.load("--first-round", 122, "--rounds", 14, "--paced")
        breaches: list[float] = []
        reroutes: list[float] = []
        while background.poll() is None:
            breaches += [time_a_breach(server) for _ in range(50)]
            reroutes.append(time_a_reroute(server, f"edge-{len(reroutes)}"))
    return breaches, reroutes


def latency(table: Table) -> None:
    breaches, reroutes = time_under_load("kbn")
    for what, took, most in ((f"Breach to event, p99 of {len(breaches)}", quantiles(breaches, n=100)[98], 20),
                             (f"Down to reroute, worst of {len(reroutes)}", max(reroutes), 200)):
        table.row(took <= most, what, f"{took:.1f} ms", "", "", f"≤ {most} ms")


def earlier(table: Table) -> None:
    """The two builds take turns, and each figure is the median of its runs."""
    names = "kbn", "earlier"
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    breaches: dict[str, list[float]] = {name: [] for name in names}
    for name in (names + names[::-1]) * 2:
        costs[name].append(cost_of(name, "kbn"))
    for name in names + names[::-1]:
        breaches[name] += time_under_load(name)[0]
    figures: list[tuple[str, str, Callable[[str], float]]] = [
        ("CPU a sample", "µs", lambda name: median(each.cpu_us for each in costs[name])),
        ("Peak memory", "MB", lambda name: median(each.megabytes for each in costs[name])),
        ("Breach to event, median", "ms", lambda name: median(breaches[name])),
        ("Breach to event, p99", "ms", lambda name: quantiles(breaches[name], n=100)[98])]
    for what, unit, figure in figures:
        compare(table, what, unit, figure("kbn"), "the earlier build", figure("earlier"), 1.1)


def reroute(table: Table) -> None:
    with running("kbn") as server:
        size = "--brokers", 10 * BROKERS
        start = time.perf_counter()
        server.fill(*size, "--rounds", 3)
        milliseconds_until(server, "first", '<link to="site-00001" rtt_ms="1"/>', b"reroute")
        first_s = time.perf_counter() - start
        background = server.load(*size, "--first-round", 3, "--rounds", 14, "--paced")
        times: list[float] = []
        while background.poll() is None:
            times.append(time_a_reroute(server, f"edge-{len(times)}"))
    table.note("The first routes of 10,000 brokers", f"{first_s:.0f} s", "", "", "none")
    table.note(f"Down to reroute there, median and worst of {len(times)}",
               f"{median(times):,.0f} and {max(times):,.0f} ms", "", "", "none")


def timed(action: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(5):
        before()
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return median(times)


def time_rules(server: Server, size: list[str]) -> Any:
    config = server.data.with_name("config")
    rules = json.loads(subprocess.check_output([BIN / "kbn-bench", "rules", "--config", config, *size]))
    return rules if rules["alerts"] == rules["selected"] else sys.exit(f"the two ways disagree: {rules}")


def document(table: Table) -> None:
    transform = etree.XSLT(etree.XML(TABLE))
    for brokers, links in ((25, 4), (100, 16), (1000, 16), (1000, 160)):
        size, count = ["--brokers", str(brokers), "--links", str(links)], brokers * links
        with running("kbn") as server:
            rules = time_rules(server, size)
            server.fill(*size, "--rounds", 3)
            whole = etree.fromstring(server.ask("/api/v1/network").read())
            # The wait outlasts the cache of views.
            page_ms = timed(lambda: server.ask("/links?sort=-rtt_ms").read(), lambda: time.sleep(1.1))
        all_ms, first_ms = (timed(lambda: bytes(transform(whole, rows=str(rows)))) for rows in (count, 100))
        page_peer = f"{all_ms:,.1f} ms ({first_ms:,.1f} for only 100 rows)"
        for what, ours, theirs, peer in (
                ("100 rules", rules["ours_ms"], rules["document_ms"], f"{rules['document_ms']:,.1f} ms"),
                ("A page", page_ms, all_ms, page_peer)):
            table.row(theirs / ours >= 20, f"{what}, {count:,} links", f"{ours:.3g} ms",
                      f"one document: {peer}", f"{theirs / ours:.1f} times as fast", "≥ 20")


def scale(table: Table) -> None:
    small = cost_of("kbn", "kbn")
    for brokers, links in ((BROKERS, 10 * LINKS), (10 * BROKERS, LINKS)):
        large, size = cost_of("kbn", "kbn", brokers, links), f"{brokers:,} brokers of {links} links"
        compare(table, f"CPU a sample, {size}", "µs", large.cpu_us, "at 16,000 links", small.cpu_us, 1.5)
        compare(table, f"Memory a link, {size}", "kB", 1000 * large.megabytes / (brokers * links),
                "at 16,000 links", 1000 * small.megabytes / (BROKERS * LINKS), 1.5)


def main() -> int:
    parts = {part.__name__: part for part in (cost, latency, document, scale, reroute)}
    if sys.argv[1:] == ["earlier"] and "KBN_EARLIER" in os.environ:
        parts = {"earlier": earlier}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    table = Table("Figure", "KBN", "Peer", "Ratio", "Target")
    for name in sys.argv[1:] or parts:
        parts[name](table)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
