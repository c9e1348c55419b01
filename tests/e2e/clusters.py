"""Several aggregators that read one mesh file."""
import re

from harness import BIN, Aggregator, free_port, wait_for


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
