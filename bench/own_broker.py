#!/usr/bin/python3
"""How soon broker-down fires when a broker that no peer can reach hangs, at default settings. Needs root."""
import random
import signal
import sys
import time
from typing import Optional

from lab import Aggregator, Lab, Program, Table, wait_for

ROUNDS = 5
TITLES = {"a": "Mosquitto that lets the monitor in", "b": "Mosquitto that refuses the monitor", "c": "NATS"}


def start_brokers(lab: Lab) -> list[Program]:
    servers = []
    for host, anonymous in (("a", "true"), ("b", "false")):
        config = lab.folder / f"mosquitto-{host}.conf"
        config.write_text(f"user root\nlistener 1883 127.0.0.1\nallow_anonymous {anonymous}\n")
        servers.append(lab.start(host, "/usr/sbin/mosquitto", "-c", config))
    servers.append(lab.start("c", "/usr/sbin/nats-server", "-a", "127.0.0.1", "-p", 1883))
    for host in TITLES:
        lab.await_port(host, 1883)
    return servers


def seconds_until(aggregator: Aggregator, state: str, servers: list[Program],
                  number: int) -> dict[str, float]:
    """From a signal to each server until its broker-down is in `state`."""
    seen, start = len(aggregator.events), time.monotonic()
    for server in servers:
        server.child.send_signal(number)

    def times() -> Optional[dict[str, float]]:
        found = {event["broker"]: at - start for at, kind, event in aggregator.events[seen:]
                 if kind == "alert" and event["rule"] == "broker-down" and event["state"] == state}
        return found if len(found) == len(servers) else None

    return wait_for(times, 30) or sys.exit(f"broker-down is not {state} for all after 30 s")


def main() -> int:
    with Lab("a-b", "b-c") as lab:
        aggregator = Aggregator(lab)
        aggregator.follow_events()
        servers, mesh = start_brokers(lab), lab.mesh()
        for host in TITLES:
            url = f"{'nats' if host == 'c' else 'mqtt'}://127.0.0.1:1883"
            mesh = mesh.replace(f"[broker {host}]\n", f"[broker {host}]\nurl = {url}\ndial_only = on\n")
        for host in TITLES:
            aggregator.monitor(host, mesh)
        table = Table("Broker", f"From SIGSTOP to `broker-down`, {ROUNDS} times", "Target")
        rounds = []
        for _ in range(ROUNDS):
            time.sleep(random.uniform(3, 8))
            rounds.append(seconds_until(aggregator, "firing", servers, signal.SIGSTOP))
            seconds_until(aggregator, "resolved", servers, signal.SIGCONT)
        for host, title in TITLES.items():
            seconds = [each[host] for each in rounds]
            table.row(max(seconds) <= 10, title, f"{min(seconds):.1f} to {max(seconds):.1f} s", "10 s")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
