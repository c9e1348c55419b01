"""A whole mesh in the network lab: monitors, routers, brokers and an aggregator."""
import getpass
import json
import re
import subprocess

from harness import BIN, Aggregator, run, wait_for
from lab_sites import Lab
from routers import Client
from secured import ENVIRONMENT


class FarSites(Lab):
    """Links are "a-b b-c". A host that is no site forwards packets, as a gateway."""

    def __init__(self, spawn, folder, links):
        super().__init__([link.split("-") for link in links.split()])
        self.spawn, self.folder, self.mesh_path = spawn, folder, folder / "mesh.conf"
        self.environments = {}
        self.brokers, self.monitors, self.routers, self.clients, self.aggregator = {}, {}, {}, [], None

    def addr(self, host, peer="ops"):
        return self.lab("addr", host, peer)

    def shell(self, host, script):
        with self.inside(host):
            subprocess.run(["sh", "-ec", script], check=True)

    def forward(self, *gateways):
        for host in gateways:
            self.shell(host, "echo 1 >/proc/sys/net/ipv4/ip_forward")

    def describe(self, mesh, aggregator_host, aggregator_address, aggregator_name=None):
        """Writes the mesh file, and starts the aggregator. Its methods need `with self.inside(its host)`."""
        self.aggregator_host = aggregator_host
        text = f"[aggregator]\nurl = http://{aggregator_name or aggregator_address}:8460\n{mesh}"
        self.mesh_path.write_text(text)
        with self.inside(aggregator_host):
            self.aggregator = Aggregator(self.spawn, self.folder / "aggregator", text,
                                         address=f"{aggregator_address}:8460")

    def make_keys(self):
        run("kbnctl", "init", "--config", self.mesh_path, "--data", self.folder / "unused", env=ENVIRONMENT)

    def daemon(self, program, site):
        local = self.folder / f"{site}.local.conf"
        with self.inside(site):
            return self.spawn([BIN / program, "--config", self.mesh_path, "--broker", site, "--token-file",
                               self.aggregator.token_path, "--data", self.folder / f"{site}-{program}",
                               *(["--local", local] if local.exists() else [])],
                              env=self.environments.get(site))

    def start_broker(self, site, listener="listener 1883"):
        path = self.folder / f"{site}.mosquitto"
        path.write_text(f"user {getpass.getuser()}\nallow_anonymous true\n{listener}\n")
        with self.inside(site):
            self.brokers[site] = self.spawn(["/usr/sbin/mosquitto", "-c", path])
        self.brokers[site].wait_for_log("running")

    def start_monitors(self, *sites):
        self.monitors.update({site: self.daemon("kbn-monitor", site) for site in sites})

    def start_routers(self, *sites):
        self.routers.update({site: self.daemon("kbn-router", site) for site in sites})
        for site in sites:
            self.routers[site].wait_for_log("subscribed to")

    def client(self, site, *filters):
        with self.inside(site):
            self.clients.append(Client(1883, *filters))
        return self.clients[-1]

    def get(self, path, **query):
        with self.inside(self.aggregator_host):
            return self.aggregator.get(path, **query)

    def find(self, xpath):
        return self.get("/api/v1/network").xml.xpath(xpath)

    def await_found(self, xpath, count=1, **options):
        wait_for(lambda: len(self.find(xpath)) == count, f"{count} of {xpath}", **options)

    def watch(self):
        """Returns a function that gives the kind and data of each event from now on."""
        with self.inside(self.aggregator_host):
            stream = self.spawn(["curl", "-sSNi", "--noproxy", "*", f"{self.aggregator.url}/api/v1/events",
                                 "-H", f"Authorization: Bearer {self.aggregator.token}"])
        wait_for(lambda: "alive" in stream.output(), "the event stream")
        return lambda: [(kind, json.loads(data))
                        for kind, data in re.findall(r"event: (.*)\ndata: (.*)\n", stream.output())]

    def close(self):
        for client in self.clients:
            client.close()
        codes = [router.stop() for router in self.routers.values()]
        self.lab("down")
        assert not any(codes)
