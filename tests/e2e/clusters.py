"""Several aggregators that read one mesh file."""
import re

from harness import BIN, Aggregator, free_port, wait_for
from monitors import broker


class Member(Aggregator):
    """An aggregator with a local file. It is not started yet, so that the mesh file can name it."""

    def __init__(self, spawn, folder, name, local=""):
        self.spawn, self.data, self.mesh_path = spawn, folder / name, folder / "mesh.conf"
        self.local_path = folder / f"{name}.conf"
        self.local_path.write_text(local)
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"

    def launch(self):
        self.process = self.spawn([BIN / "kbn-aggregator", "--config", self.mesh_path, "--local",
                                   self.local_path, "--data", self.data, "--listen", self.address])

    def ready(self):
        self.process.wait_for_log("listening on")
        self.token_path = self.data / "admin.token"
        self.token = self.token_path.read_text().strip()

    def start(self):
        start_all(self)

    def contacts(self):
        return self.get("/api/v1/status", format="json").json.get("contacts", [])

    def await_contacts(self, *states):
        wait_for(lambda: [each["state"] for each in self.contacts()] == list(states), f"contacts: {states}")
        return self.contacts()

    def metric(self, name):
        return float(re.search(rf"^{name}(?:{{.*}})? (\S+)$", self.get("/metrics").text, re.MULTILINE)[1])

    def samples(self, near, far):
        answer = self.get("/api/v1/history", from_=near, to=far, format="json")
        return answer.json["samples"] if answer.status == 200 else []

    def overrides(self):
        return self.get("/api/v1/overrides", format="json").json["overrides"]


def start_all(*members):
    for member in members:
        member.launch()
    for member in members:
        member.ready()


class Domains:
    """East has a and b, and west has c and d, in a chain. Write `extra`, then start the members."""

    homes = {"a": "east", "b": "east", "c": "west", "d": "west"}

    def __init__(self, spawn, folder, local=""):
        self.spawn, self.folder = spawn, folder
        self.parent = Member(spawn, folder, "parent")
        self.east, self.west = (Member(spawn, folder, name, f"[aggregator]\ndomain = {name}\n{local}")
                                for name in ("east", "west"))
        self.mesh = (f"[aggregator]\nurl = {self.parent.url}\n[domain east]\nurl = {self.east.url}\n"
                     f"[domain west]\nurl = {self.west.url}\n"
                     "[monitor]\nprobe_listen = 127.0.0.1\nreport_interval = 200ms\n"
                     "bandwidth_interval = off\n")
        for name, peers in zip("abcd", ["b", "c", "d", ""]):
            self.mesh += broker(name, free_port(), peers=peers, domain=self.homes[name])
        self.write()

    def write(self, extra=""):
        self.parent.mesh_path.write_text(self.mesh + extra)

    def home(self, name):
        return getattr(self, self.homes[name])

    def monitor(self, name, *options):
        return self.spawn([BIN / "kbn-monitor", "--config", self.parent.mesh_path, "--broker", name,
                           "--data", self.folder / f"monitor-{name}", *options])
