#!/usr/bin/python3
"""NATS to NATS by routers, beside leaf nodes in the same run. It needs no root, and has no target.

Four publishers send 200 random bytes at a time, on loopback, with at most 20,000 under way.
"""
import contextlib
import json
import socket
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab import BIN, Program, Table, wait_for

SERVER = "/usr/sbin/nats-server"
MESSAGES = 300_000  # in one turn
ROUND_TRIPS = 1_000
ROUNDS = 2  # Each carrier has two turns in a round.


@dataclass
class Turn:
    rate: float
    cpu_us: float  # for a message, of the servers and any routers together


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return int(trial.getsockname()[1])


class Pair:
    """Two servers, and what carries messages from the first to the second."""

    def __init__(self, name: str, stack: contextlib.ExitStack) -> None:
        self.name, self.stack = name, stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kbn-bench-")))
        self.ports = {site: free_port() for site in "ab"}
        self.programs: list[Program] = []

    def start(self, *command: object, ready: str) -> None:
        output = self.folder / f"{len(self.programs)}.out"
        with open(output, "wb") as file:
            child = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
        self.stack.callback(child.wait)
        self.stack.callback(child.terminate)
        self.programs.append(Program(child, output))
        if not wait_for(lambda: ready in output.read_text(), 30):
            sys.exit(f"{command[0]} has not started:\n{output.read_text()}")

    def start_server(self, site: str, settings: str = "") -> None:
        path = self.folder / f"{site}.nats"
        path.write_text(f"server_name: {site}\nlisten: 127.0.0.1:{self.ports[site]}\n{settings}\n")
        self.start(SERVER, "-c", path, ready="Server is ready")

    def send(self, count: int, *options: object) -> Turn:
        before = sum(program.cpu_seconds() for program in self.programs)
        urls = [f"nats://127.0.0.1:{port}" for port in self.ports.values()]
        command = [BIN / "kbn-bench", "nats-traffic", "--count", count, *options, *urls]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{self.name}: messages were lost, repeated or reordered: {done.stdout}{done.stderr}")
        used = sum(program.cpu_seconds() for program in self.programs) - before
        return Turn(json.loads(done.stdout)["rate"], used / count * 1e6)


def ask_jetstream(port: int, request: str, **members: object) -> None:
    body = json.dumps(members)
    with socket.create_connection(("127.0.0.1", port), 30) as line, line.makefile() as lines:
        line.sendall(f'CONNECT {{"verbose":false}}\r\nSUB made 1\r\n'
                     f"PUB $JS.API.{request} made {len(body)}\r\n{body}\r\n".encode())
        answer = next(text for text in lines if text.startswith("{"))
    if "error" in json.loads(answer):
        sys.exit(f"{request} has failed: {answer}")


def add_stream(port: int) -> None:
    ask_jetstream(port, "STREAM.CREATE.BENCH", name="BENCH", subjects=["bench.>"])


def leaf_node(stack: contextlib.ExitStack) -> Pair:
    pair, port = Pair("A leaf node", stack), free_port()
    pair.start_server("b", f"leafnodes {{ listen: 127.0.0.1:{port} }}")
    pair.start_server("a", f'leafnodes {{ remotes: [{{url: "nats://127.0.0.1:{port}"}}] }}')
    return pair


def mirror(stack: contextlib.ExitStack) -> Pair:
    """This is how NATS itself keeps messages through an outage: b's stream mirrors a's over a leaf node."""
    pair, port = Pair("A leaf node, from stream to stream", stack), free_port()
    remote = f'{{url: "nats://127.0.0.1:{port}", deny_exports: ["bench.>"], deny_imports: ["bench.>"]}}'
    for site, leaf in ("b", f"listen: 127.0.0.1:{port}"), ("a", f"remotes: [{remote}]"):
        pair.start_server(site, f'jetstream {{ store_dir: "{pair.folder}/{site}-streams", domain: {site} }}\n'
                                f"leafnodes {{ {leaf} }}")
    add_stream(pair.ports["a"])
    ask_jetstream(pair.ports["b"], "STREAM.CREATE.BENCH", name="BENCH",
                  mirror={"name": "BENCH", "external": {"api": "$JS.a.API"}})
    # A mirror gives plain subscribers nothing, so the cheapest kind of consumer does.
    ask_jetstream(pair.ports["b"], "CONSUMER.DURABLE.CREATE.BENCH.out", stream_name="BENCH",
                  config={"durable_name": "out", "deliver_subject": "bench.traffic", "ack_policy": "none"})
    return pair


def routers(stack: contextlib.ExitStack, with_streams: bool) -> Pair:
    pair = Pair(f"Routers, {'from stream to stream' if with_streams else 'on core NATS'}", stack)
    for site, port in pair.ports.items():
        store = f'jetstream {{ store_dir: "{pair.folder}/{site}-streams" }}'
        pair.start_server(site, store if with_streams else "")
        if with_streams:
            add_stream(port)
    path = pair.folder / "mesh.conf"
    path.write_text("".join(f"[broker {site}]\nhost = 127.0.0.1:{port}\nurl = nats://127.0.0.1:{port}\n"
                            f"{'peers = b' if site == 'a' else 'topics = bench/#'}\n"
                            for site, port in pair.ports.items()))
    for site in pair.ports:
        pair.start(BIN / "kbn-router", "--config", path, "--broker", site, "--data", pair.folder / site,
                   ready="subscribed to")
    return pair


def main() -> None:
    table = Table("Carrier", "Messages a second", "Beside its leaf node", "CPU a message", "One at a time")
    with contextlib.ExitStack() as stack:
        pairs = [leaf_node(stack), routers(stack, with_streams=False),
                 mirror(stack), routers(stack, with_streams=True)]
        delays_ms = {pair: 1000 / pair.send(ROUND_TRIPS, "--ahead", 1).rate for pair in pairs}
        turns: dict[Pair, list[Turn]] = {pair: [] for pair in pairs}
        # The order is ABBA, so that a drift in the machine's speed falls on all alike.
        for pair in (pairs + pairs[::-1]) * ROUNDS:
            turns[pair].append(pair.send(MESSAGES))
    rates = {pair: statistics.median(turn.rate for turn in turns[pair]) for pair in pairs}
    for pair, peer in zip(pairs, (pairs[0], pairs[0], pairs[2], pairs[2])):
        cpu_us = statistics.mean(turn.cpu_us for turn in turns[pair])
        table.note(pair.name, f"{rates[pair]:,.0f}", f"{rates[pair] / rates[peer]:.2f} times",
                   f"{cpu_us:.1f} µs", f"{delays_ms[pair]:.2f} ms")


if __name__ == "__main__":
    main()
