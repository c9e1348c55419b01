#!/usr/bin/python3
"""What one link sample costs in each way of deploying, all on loopback. It has no targets.

Usage: bench/sizing.py [BROKERS LINKS ROUNDS]     (default: 1000 100 20; about two minutes, and 2 GB of disk)
"""
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Callable

from lab import BIN, Program, wait_for

BROKERS, LINKS, ROUNDS = map(int, sys.argv[1:4]) if len(sys.argv) == 4 else (1000, 100, 20)
SAMPLES = BROKERS * LINKS * ROUNDS


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def need(condition: Callable[[], object], what: str) -> None:
    if not wait_for(condition, 300):
        sys.exit(f"gave up waiting for {what}")


class Run(ExitStack):
    """A folder, and programs that end with it."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="kbn-bench-")))

    def start(self, name: str, *command: object) -> Program:
        with open(self.folder / f"{name}.log", "wb") as log:
            child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        program = Program(child, self.folder / f"{name}.out")
        self.callback(program.stop)
        return program


class Aggregator:
    def __init__(self, run: Run, name: str, settings: str) -> None:
        self.port, data, local = free_port(), run.folder / name, run.folder / f"{name}.conf"
        local.write_text(settings)
        self.program = run.start(name, BIN / "kbn-aggregator", "--local", local, "--data", data, "--listen",
                                 f"127.0.0.1:{self.port}")
        need(lambda: "listening on" in self.program.log(), f"{name} to start")
        self.token_path = data / "admin.token"
        self.token = self.token_path.read_text().strip()

    def get(self, path: str) -> str:
        time.sleep(0.5)  # asking costs it CPU too
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET", path, None, {"Authorization": f"Bearer {self.token}"})
            return connection.getresponse().read().decode()

    def samples(self) -> int:
        return int(self.get("/metrics?links=off").partition("\nkbn_samples_total ")[2].split()[0])

    def is_current(self) -> bool:
        contacts = json.loads(self.get("/api/v1/status?format=json")).get("contacts", [])
        if any(each["lost"] for each in contacts):
            sys.exit(f"reports were lost:\n{self.program.log()}")
        return all(each["state"] == "up" and not each["backlog"] for each in contacts)

    def finish(self, what: str) -> None:
        """Prints its row, with the sealing of history that it does as it stops."""
        need(self.is_current, f"{what} to catch up")
        need(lambda: self.samples() == SAMPLES, f"{what} to have each sample once")
        megabytes = self.program.peak_megabytes()
        self.program.child.terminate()
        usage = os.wait4(self.program.child.pid, 0)[2]
        row(what, usage.ru_utime + usage.ru_stime, megabytes)


def row(what: str, cpu_seconds: float, megabytes: float) -> None:
    print(f"| {what} | {cpu_seconds / SAMPLES * 1e6:.1f} µs | {megabytes:.0f} MB |", flush=True)


def load(port: int, *options: str) -> None:
    size = f"--brokers {BROKERS} --links {LINKS} --rounds {ROUNDS} --port {port}"
    subprocess.run([str(BIN / "kbn-bench"), "load", *size.split(), *options], check=True)


def alone(run: Run) -> None:
    aggregator = Aggregator(run, "alone", "")
    load(aggregator.port, "--token", aggregator.token)
    aggregator.finish("One aggregator, or each of a pair")


def domains(run: Run) -> None:
    parent = Aggregator(run, "parent", "")
    domain = Aggregator(run, "domain", f"[aggregator]\nurl = http://127.0.0.1:{parent.port}\ndomain = east\n"
                        f"parent_token_file = {parent.token_path}\n[domain east]\nurl = http://127.0.0.1\n")
    load(domain.port, "--token", domain.token)
    domain.finish("A domain's aggregator, which passes all on")
    parent.finish("Its parent")


def start_nodes(run: Run, ports: list[int]) -> list[Program]:
    routes = [f"nats://127.0.0.1:{free_port()}" for _ in ports]
    return [run.start(f"n{port}", "/usr/sbin/nats-server", "-n", f"n{port}", "-a", "127.0.0.1", "-p", port,
                      "-js", "-sd", run.folder / f"n{port}", "--cluster_name", "kbn", "--cluster", route,
                      "--routes", ",".join(routes)) for port, route in zip(ports, routes)]


def stream(run: Run) -> None:
    ports = [free_port() for _ in range(3)]
    nodes = start_nodes(run, ports)
    settings = f"[jetstream]\nurl = {', '.join(f'nats://127.0.0.1:{port}' for port in ports)}\n"
    reader = Aggregator(run, "reader", settings + f"max_disk = {max(400 * SAMPLES, 4000000)}\n")
    need(reader.is_current, "the stream")
    load(ports[0], "--protocol", "nats")
    reader.finish("An aggregator that reads the stream")
    row("The busiest of three NATS nodes", max(node.cpu_seconds() for node in nodes),
        max(node.peak_megabytes() for node in nodes))
    blocks = (run.folder / f"n{ports[0]}").glob("**/kbn-reports/msgs/*.blk")
    stored = sum(path.stat().st_size for path in blocks)
    replacement = Aggregator(run, "replacement", settings)
    replacement.finish("A replacement that rebuilds from it")
    print(f"\nEach replica holds {stored / SAMPLES:.0f} bytes a sample.")


def main() -> None:
    if len(sys.argv) not in (1, 4):
        sys.exit(__doc__)
    print(f"{BROKERS:,} brokers of {LINKS} links, {ROUNDS} rounds. Load average at the start: "
          f"{os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.\n")
    print("| Program | CPU a sample | Peak memory |\n|---|---|---|")
    for part in alone, domains, stream:
        with Run() as run:
            part(run)


if __name__ == "__main__":
    main()
