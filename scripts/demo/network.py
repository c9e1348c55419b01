"""Five sites, the wires between them, and the programs that run at each."""
import asyncio
import contextlib
import getpass
import json
import os
import random
import secrets
import shutil
import socket
import ssl
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

from .processes import PATIENCE_S, Failure, Processes
from .relay import LOOPBACK, TcpRelay, UdpRelay, Wire

ROUND_TRIPS_MS = {
    ("dublin", "london"): 12,
    ("dublin", "paris"): 16,
    ("london", "paris"): 10,
    ("london", "frankfurt"): 15,
    ("paris", "frankfurt"): 9,
    ("london", "oslo"): 26,
    ("frankfurt", "oslo"): 23,
}
SITES = sorted({site for pair in ROUND_TRIPS_MS for site in pair})
NATS_SITE = "frankfurt"  # The others have Mosquitto.
RULE = "slow-link"
TOPICS = "plant/#"

SETTINGS = f"""
[monitor]
probe_listen = {LOOPBACK}
# A packet train would only measure the relay.
bandwidth_interval = off
# All sites share this host, so each monitor would take the others for clients.
max_clients = 0

[router]
# All sites share this host's processors too, and a router must not take a pause for a slow link.
dead_after = 5s

[rule {RULE}]
when = //link[@rtt_ms > 150]
clear = @rtt_ms < 120
action = avoid
summary = {{@from}} to {{@to}} takes {{round(@rtt_ms)}} ms
"""


def scheme_of(site: str) -> str:
    return "nats" if site == NATS_SITE else "mqtt"


def find_program(name: str) -> str:
    path = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin")
    if not path:
        raise Failure(f"{name} is not installed")
    return path


class Ports:
    """Hands out each port once. It picks below the range from which the kernel serves other sockets."""

    def __init__(self) -> None:
        self._given: set[int] = set()

    def take(self, kind: socket.SocketKind, wanted: int = 0) -> int:
        for port in [wanted, *random.sample(range(10000, 32000), 100)]:
            with contextlib.suppress(OSError), socket.socket(socket.AF_INET, kind) as trial:
                # Connections that linger from an earlier run are no reason to move.
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
                trial.bind((LOOPBACK, port))
                if port and port not in self._given:
                    self._given.add(port)
                    return port
        raise Failure("there is no free port on loopback")


class Network:
    def __init__(self, programs: Path, folder: Path, portal_port: int) -> None:
        self._programs, self._folder = programs, folder
        self.processes = Processes(folder)
        self.mesh_path = folder / "mesh.conf"
        self.token_path = folder / "aggregator" / "admin.token"
        self.authority_path = folder / "kbn-authority.crt"

        ports = Ports()
        self._address = f"{LOOPBACK}:{ports.take(socket.SOCK_STREAM, portal_port)}"
        self.url = f"https://{self._address}"
        self._probe_ports = {site: ports.take(socket.SOCK_DGRAM) for site in SITES}
        self.wires = {pair: Wire(rtt_ms) for pair, rtt_ms in ROUND_TRIPS_MS.items()}
        self._probe_relays = {(near, far): UdpRelay(wire, self._probe_ports[far])
                              for (a, b), wire in self.wires.items() for near, far in ((a, b), (b, a))}
        self.broker_ports = {site: ports.take(socket.SOCK_STREAM) for site in SITES}
        self._broker_relays = {(near, far): TcpRelay(wire, self.broker_ports[far])
                               for (a, b), wire in self.wires.items() for near, far in ((a, b), (b, a))}

    def _broker_url(self, site: str) -> str:
        return f"{scheme_of(site)}://{LOOPBACK}:{self.broker_ports[site]}"

    def _mesh_text(self) -> str:
        sections = [f"[aggregator]\nurl = {self.url}\nlisten = {self._address}\n{SETTINGS}"]
        sections += [f"[broker {site}]\nhost = {LOOPBACK}\nprobe_port = {port}\n"
                     f"url = {self._broker_url(site)}\ntopics = {TOPICS}\n"
                     for site, port in self._probe_ports.items()]
        sections += [f"[link {near} -> {far}]\nhost = {LOOPBACK}\nprobe_port = {relay.port}\n"
                     f"url = {scheme_of(far)}://{LOOPBACK}:{self._broker_relays[near, far].port}\n"
                     for (near, far), relay in self._probe_relays.items()]
        return "\n".join(sections)

    async def start(self) -> None:
        self.mesh_path.write_text(self._mesh_text())
        await self._run(str(self._programs / "kbnctl"), "init", "--config", str(self.mesh_path),
                        "--data", str(self.token_path.parent))
        self.processes.start("aggregator", self._programs / "kbn-aggregator", "--config", self.mesh_path,
                             "--local", self._folder / "kbn-aggregator.local.conf",
                             "--data", self.token_path.parent)
        await self.processes.wait_for_log("aggregator", "listening on")
        for site in SITES:
            await self._start_broker(site)
        for relay in self._broker_relays.values():
            await relay.start()
        for site in SITES:
            self._start_site(site)

    async def _start_broker(self, site: str) -> None:
        if site == NATS_SITE:
            path = self._folder / f"{site}-nats.conf"
            path.write_text(f"listen: {LOOPBACK}:{self.broker_ports[site]}\n")
            self.processes.start(f"{site}-broker", find_program("nats-server"), "-c", path)
            await self.processes.wait_for_log(f"{site}-broker", "Server is ready")
            return
        path = self._folder / f"{site}-mosquitto.conf"
        # Under another user, it would outlive a demo that is killed.
        path.write_text(f"user {getpass.getuser()}\nlistener {self.broker_ports[site]} {LOOPBACK}\n"
                        "allow_anonymous true\nset_tcp_nodelay true\n")
        self.processes.start(f"{site}-broker", find_program("mosquitto"), "-c", path)
        await self.processes.wait_for_log(f"{site}-broker", "running")

    def _start_site(self, site: str) -> None:
        for daemon in "monitor", "router":
            self.processes.start(f"{site}-{daemon}", self._programs / f"kbn-{daemon}",
                                 "--config", self.mesh_path, "--broker", site,
                                 "--local", self._folder / f"{site}.local.conf",
                                 "--data", self._folder / f"{site}-{daemon}")

    def traffic_command(self, near: str, far: str) -> list[str]:
        """It prints how its messages arrive, as lines of JSON."""
        return [str(self._programs / "kbn-bench"), "traffic", self._broker_url(near), self._broker_url(far),
                "--topic", "plant/demo", "--rate", "20", "--seconds", "1000000"]

    def close(self) -> None:
        self.processes.stop()
        for relay in self._probe_relays.values():
            relay.close()

    def kbnctl_command(self) -> list[str]:
        return [str(self._programs / "kbnctl"), "--url", self.url, "--ca-file", str(self.authority_path),
                "--token-file", str(self.token_path)]

    async def kbnctl(self, *arguments: str, typed: str = "") -> str:
        return await self._run(*self.kbnctl_command(), *arguments, typed=typed)

    async def _run(self, *command: str, typed: str = "") -> str:
        # On a thread, because the relays must not wait.
        done = await asyncio.to_thread(
            lambda: subprocess.run(command, input=typed, capture_output=True, text=True,
                                   start_new_session=True))
        if done.returncode != 0:
            raise Failure(done.stderr.strip())
        return done.stdout

    async def create_user(self, name: str) -> str:
        """Returns the password."""
        password = secrets.token_hex(8)
        await self.kbnctl("user", "create", name, "--role", "admin", typed=password)
        return password

    async def get(self, resource: str, query: str = "") -> Any:
        request = urllib.request.Request(
            f"{self.url}/api/v1/{resource}?format=json{'&' if query else ''}{query}",
            headers={"Authorization": f"Bearer {self.token_path.read_text().strip()}"})

        def fetch() -> Any:
            trusting = ssl.create_default_context(cafile=self.authority_path)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                                 urllib.request.HTTPSHandler(context=trusting))
            with opener.open(request, timeout=PATIENCE_S) as answer:
                return json.load(answer)

        return await asyncio.to_thread(fetch)
