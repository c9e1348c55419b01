#!/usr/bin/python3
"""The aggregator beside VictoriaMetrics, Prometheus and the one-document method, all on loopback.

Usage: bench/aggregator.py [cost] [latency] [document] [scale]     (default: all; about ten minutes)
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

from lab import BIN, Program, Table, wait_for

BROKERS, LINKS, ROUNDS = 1000, 16, 140
# Many links meet each first condition, and hardly any the second.
CONDITIONS = [("rtt_ms > {0}", "loss_pct > 5"), ("jitter_ms > 0.{0}", "rtt_p99_ms > 40{0}"),
              ("bandwidth_mbps < {0}", "broker_rtt_ms > 30{0}"), ("loss_pct >= 1", "rtt_min_ms > 149.{0}")]
RULES = "[aggregator]\nstock_rules = off\n" + "".join(
    f"[rule r{number}]\nwhen = //link[@{first} and @{second}]\n".format(number)
    for number in range(100) for first, second in [CONDITIONS[number % len(CONDITIONS)]])

FIRST_PAGE = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
<xsl:template match="/"><html><table><xsl:for-each select="//link">
<xsl:sort select="@rtt_ms" data-type="number" order="descending"/><xsl:if test="position() &lt;= 100">
<tr><xsl:for-each select="@from|@to|@state|@since|@rtt_ms|@jitter_ms|@loss_pct|@bandwidth_mbps|@cost">
<td><xsl:value-of select="."/></td></xsl:for-each></tr></xsl:if></xsl:for-each></table></html></xsl:template>
</xsl:stylesheet>"""


class Server:
    """One of the programs, with a folder of its own."""

    def __init__(self, name: str, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        address, self.data, config = f"127.0.0.1:{self.port}", folder / "data", folder / "config"
        config.write_text(RULES if name == "kbn" else "")
        commands: dict[str, list[object]] = {
            "kbn": [BIN / "kbn-aggregator", "--config", config, "--data", self.data, "--listen", address],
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
        connection.request("POST" if body else "GET", path, body or None, {"Authorization": f"Bearer {self.token}"})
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


def sealed_bytes(data: Path, samples: int, links: int) -> float:
    """Of a sample that has left the journal: whole pages of the chunks and their indexes."""
    with closing(sqlite3.connect(data / "store.db")) as store:
        (unsealed,), = store.execute("SELECT count(*) FROM journal WHERE kind = 0")
        (size,), = store.execute("SELECT sum(pgsize) FROM dbstat WHERE name LIKE 'chunks%'")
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
        return Cost((usage.ru_utime + usage.ru_stime) / samples * 1e6, megabytes,
                    sealed_bytes(server.data, samples, links) if name == "kbn" else disk / samples)


def cost(table: Table) -> None:
    ours = cost_of("kbn", "kbn")
    peers = [("VictoriaMetrics, Influx lines", cost_of("victoria-metrics", "influx")),
             ("VictoriaMetrics, remote write", cost_of("victoria-metrics", "remote-write")),
             ("Prometheus, remote write", cost_of("prometheus", "remote-write"))]
    for name, peer in peers:
        cpu, memory = ours.cpu_us / peer.cpu_us, ours.megabytes / peer.megabytes
        table.row(cpu <= 1 / 3, "CPU a sample", f"{ours.cpu_us:.2f} µs", f"{name}: {peer.cpu_us:.1f} µs", f"{cpu:.2f}", "≤ 0.33")
        table.row(memory <= 1 / 3, "Peak memory", f"{ours.megabytes:.0f} MB", f"{name}: {peer.megabytes:.0f} MB", f"{memory:.2f}", "≤ 0.33")
    table.row(ours.disk_bytes <= 12, "Disk a sample, sealed", f"{ours.disk_bytes:.1f} B",
              f"VictoriaMetrics, not yet merged: {peers[1][1].disk_bytes:.1f} B", f"{ours.disk_bytes / peers[1][1].disk_bytes:.2f}", "≤ 12 B")


def milliseconds_until(server: Server, cause: Callable[[], None], wanted: bytes, broker: str) -> float:
    with server.ask(f"/api/v1/events?broker={broker}") as stream:
        start = time.perf_counter()
        cause()
        next(line for line in stream if wanted in line)
        return (time.perf_counter() - start) * 1000


def latency(table: Table) -> None:
    with running("kbn") as server:
        # So far that a checkpoint and the sealing of history fall into the measurement.
        server.fill("--rounds", 122)
        background = server.load("--first-round", 122, "--rounds", 14, "--paced")
        breaches: list[float] = []
        reroutes: list[float] = []
        ways = '<link to="site-00001" rtt_ms="1" state="{}"/><link to="site-00500" rtt_ms="900"/>'
        while background.poll() is None:
            for rtt, wanted in ((500, b'"firing"'), (1, b'"resolved"')):
                link = f'<link to="x" kind="client" rtt_ms="{rtt}" loss_pct="9"/>' if rtt > 1 else ""
                breaches += [milliseconds_until(server, lambda: server.report("probe", link), wanted, "probe")][:rtt > 1]
                time.sleep(0.02)
            if len(breaches) % 50 == 0:
                name = f"edge-{len(reroutes)}"
                milliseconds_until(server, lambda: server.report(name, ways.format("up")), b"reroute", name)
                time.sleep(0.3)
                reroutes.append(milliseconds_until(server, lambda: server.report(name, ways.format("down")), b"reroute", name))
    p99 = quantiles(breaches, n=100)[98]
    table.row(p99 <= 20, f"Breach to event, p99 of {len(breaches)}", f"{p99:.1f} ms", "", "", "≤ 20 ms")
    table.row(max(reroutes) <= 200, f"Down to reroute, worst of {len(reroutes)}", f"{max(reroutes):.0f} ms", "", "", "≤ 200 ms")


def timed(action: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(7):
        before()
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return median(times)


def document(table: Table) -> None:
    from lxml import etree  # type: ignore[import]
    transform: Any = etree.XSLT(etree.XML(FIRST_PAGE))
    for brokers, links in ((25, 4), (100, 16), (1000, 16), (1000, 160)):
        size = ["--brokers", str(brokers), "--links", str(links)]
        with running("kbn") as server:
            rules = json.loads(subprocess.check_output([BIN / "kbn-bench", "rules", "--config", server.data.with_name("config"), *size]))
            if rules["alerts"] != rules["selected"]:
                sys.exit(f"the two ways disagree: {rules}")
            server.fill(*size, "--rounds", 3)
            whole = etree.fromstring(server.ask("/api/v1/network").read())
            # A new address each time, so that no cached page answers.
            page_ms = timed(lambda: server.ask(f"/links?sort=-rtt_ms&run={time.time_ns()}").read())
        for what, ours, theirs in (("100 rules", rules["ours_ms"], rules["document_ms"]),
                                   ("A page", page_ms, timed(lambda: bytes(transform(whole))))):
            table.row(theirs / ours >= 20, f"{what}, {brokers * links:,} links", f"{ours:.3g} ms",
                      f"one document: {theirs:,.1f} ms", f"{theirs / ours:.1f} times faster", "≥ 20")


def scale(table: Table) -> None:
    small = cost_of("kbn", "kbn")
    for brokers, links in ((BROKERS, 10 * LINKS), (10 * BROKERS, LINKS)):
        large = cost_of("kbn", "kbn", brokers, links)
        cpu, memory = large.cpu_us / small.cpu_us, large.megabytes / 10 / small.megabytes
        size = f"{brokers:,} brokers of {links} links"
        table.row(cpu <= 1.5, f"CPU a sample, {size}", f"{large.cpu_us:.2f} µs", f"a tenth of it: {small.cpu_us:.2f} µs", f"{cpu:.2f}", "≤ 1.5")
        table.row(memory <= 1.5, f"Memory a link, {size}", f"{large.megabytes:.0f} MB in all", f"a tenth of it: {small.megabytes:.0f} MB", f"{memory:.2f}", "≤ 1.5")


def main() -> int:
    parts = {part.__name__: part for part in (cost, latency, document, scale)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    table = Table("Figure", "KBN", "Peer", "Ratio", "Target")
    for name in sys.argv[1:] or parts:
        parts[name](table)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
