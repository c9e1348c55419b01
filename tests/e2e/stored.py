"""What the maker of tests/fixtures and its test share.

Stored files know the time, and the URLs for which something waits. So programs get a clock that stands where
the set needs it, and a resolver that gives the names in its mesh files a loopback address of their own.
"""
import random
import time
import uuid
from pathlib import Path

from harness import BIN, Aggregator, free_port
from monitors import StandIns
from subscribers import knowing

PORTS = {"aggregator": 9461, "witness": 9462, "hook": 9463}
URLS = {name: f"http://{name}.invalid:{port}" for name, port in PORTS.items()}


class Stage:
    def __init__(self, spawn, folder, now):
        self.plain_spawn, self.folder, self.stand_ins = spawn, folder, StandIns(folder / "stand-ins")
        self.host = "127." + ".".join(str(random.SystemRandom().randrange(1, 255)) for _ in range(3))
        self.stand_ins.set("clock", str(int(now - time.time())))
        # Within one boot, a router would age its messages by the steady clock, which is not turned back.
        self.stand_ins.set("boot", str(uuid.uuid4()))
        self.environment = self.stand_ins.environment
        for name in PORTS:
            self.stand_ins.set(f"{name}.invalid", self.host)

    def spawn(self, command, **options):
        ours = Path(command[0]).name.startswith("kbn")
        return self.plain_spawn(command, env=self.environment if ours else None, **options)

    def aggregator(self, mesh_path, data, name=None):
        return Staged(self, mesh_path, data, f"{self.host}:{PORTS[name] if name else free_port()}")

    def empty_aggregator(self, name, mesh=""):
        (self.folder / f"{name}.conf").write_text(mesh)
        return self.aggregator(self.folder / f"{name}.conf", self.folder / name, name).start()

    def monitor_command(self, home, token_path, name="a"):
        local = self.folder / f"{name}.local"
        local.write_text(f"[monitor]\nprobe_listen = {self.host}\n[broker a]\nhost = {self.host}\n"
                         f"[broker b]\nhost = {self.host}\n"
                         f'[command cool]\nrun = echo "$KBN_STATE $(cat)" >> {self.folder}/calls\n')
        return [BIN / "kbn-monitor", "--config", home / "mesh.conf", "--local", local, "--broker", name,
                "--token-file", token_path, "--data", home / name]


class Staged(Aggregator):
    """It reads local.conf too, if that lies beside its mesh file."""

    def __init__(self, stage, mesh_path, data, address):
        self.stage, self.mesh_path, self.data = stage, mesh_path, data
        self.address, self.url, self.token_path = address, f"http://{address}", data / "admin.token"
        local = mesh_path.with_name("local.conf")
        self.command = [BIN / "kbn-aggregator", "--config", mesh_path, "--data", data, "--listen", address,
                        *(["--local", local] if local.exists() else [])]

    def start(self):
        self.process = self.stage.spawn(self.command)
        self.process.wait_for_log("listening on")
        self.token = self.token_path.read_text().strip()
        return self

    def read(self, path, **options):
        """The answer in JSON, without the time of asking."""
        answer = self.get(path, format="json", **options).json
        return {key: value for key, value in answer.items() if key not in ("time", "end")}

    def samples(self, near="a", far="b"):
        answer = self.get("/api/v1/history", from_=near, to=far, format="json")
        return answer.json["samples"] if answer.status == 200 else []


def two_sites(sites):
    mesh = knowing(sites, "ab", subscribable="meters/#")
    mesh.topics = {"a": "plant/#", "b": "plant/#"}
    return mesh


def described(message):
    properties = message.properties.json()
    if "CorrelationData" in properties:
        properties["CorrelationData"] = message.properties.CorrelationData.hex()
    return {"topic": message.topic, "payload": message.payload.hex(), "qos": message.qos,
            "retain": bool(message.retain), "expires": bool(properties.pop("MessageExpiryInterval", 0)),
            "properties": properties}
