"""Four sites with a broker, a monitor and a router each, and a pair of aggregators."""
import collections
import contextlib
import itertools
import threading

from clusters import Member, start_all
from harness import BIN, free_port, wait_for
from losing import SmallDisk
from monitors import Nat, StandIns
from subscribers import knowing
from web import make_token

LINKS = "ab bc cd da ac"
# Only these are ever ended. The others live through the run, so that a leak has time to show.
MORTAL = {"router": "cd", "monitor": "cd", "broker": "bcd", "aggregator": "1"}
SITE_WITH_SMALL_DISK = "d"
LINKS_UP = "count(//link[@state = 'up'][not(@kind = 'client')])"
SETTINGS = """[router]
dead_after = 1s
[monitor]
probe_listen = 127.0.0.1
report_interval = 250ms
bandwidth_interval = 1m
[rule slow]
when = //link[@rtt_ms > 100]
action = penalize 100ms
"""


class System:
    def __init__(self, spawn, sites, cleanup):
        starting = threading.Lock()

        def spawn_in_turn(command, **options):
            with starting:
                return spawn(command, **options)

        self.mesh = mesh = knowing(sites, LINKS, subscribable="lab/#")
        self.spawn = mesh.spawn = spawn_in_turn
        self.names, self.monitors, self.relays = mesh.names, {}, {}
        self.editions, self.editing = itertools.count(), threading.Lock()
        (mesh.folder / "peer.key").write_text("a key that both of them hold\n")
        local = "[aggregator]\npeer_key_file = peer.key\n"
        self.aggregators = {name: Member(self.spawn, mesh.folder, f"aggregator-{name}", local)
                            for name in "12"}
        self.survivor = self.aggregators["2"]
        mesh.extra += f"{SETTINGS}[aggregator]\nurl = {self.aggregators['1'].url}, {self.survivor.url}\n"
        ports = {name: free_port() for name in self.names}
        mesh.settings = {name: f"probe_port = {port}" for name, port in ports.items()}
        for near, far in [way for link in mesh.links for way in (link, link[::-1])]:
            wire, probes = mesh.wire(near, far), cleanup.enter_context(Nat(ports[far]))
            probes.passed = collections.deque(maxlen=0)
            mesh.extra += f"probe_port = {probes.port}\n"
            self.relays[near + far] = wire, probes
        self.edit_mesh()
        self.stand_ins = {name: StandIns(mesh.folder / f"stand-ins-{name}") for name in MORTAL["router"]}
        mesh.environments = {name: each.environment for name, each in self.stand_ins.items()}
        self.disk = cleanup.enter_context(contextlib.closing(SmallDisk(mesh.folder / "disk", 400)))
        mesh.data_folders[SITE_WITH_SMALL_DISK] = self.disk.path / "router"
        # Faults note these: the messages, as (site, number), whose records they have destroyed or brought
        # back, and for each broker the times from a save to the start at which it went back to that.
        self.destroyed, self.brought_back, self.forgotten = set(), set(), collections.defaultdict(list)

    def edit_mesh(self):
        """Each edition has a rule and a topic that the last one had not."""
        with self.editing:
            edition = next(self.editions)
            self.mesh.topics = {name: f"plant/#, spare/{edition}/#" for name in self.names}
            draft = self.mesh.folder / "draft"
            draft.write_text(f"{self.mesh.mesh()}[rule lossy-{edition}]\nwhen = //link[@loss_pct > 5]\n")
            draft.replace(self.mesh.mesh_path)

    def start_all(self):
        start_all(*self.aggregators.values())
        (self.mesh.folder / "site.token").write_text(make_token(self.survivor, "sites", "broker"))
        for kind, name in itertools.product(["broker", "monitor", "router"], self.names):
            self.start(kind, name)
        self.await_health()

    def start(self, kind, name):
        folder = self.mesh.folder
        token = "--token-file", folder / "site.token"
        if kind == "aggregator":
            self.aggregators[name].start()
        elif kind == "broker":
            # The router's promises need a broker that keeps its sessions, and queues enough for an outage.
            self.mesh.start_broker(name, "allow_anonymous true\nmax_queued_messages 20000\npersistence true\n"
                                   f"persistence_location {folder}/\npersistence_file {name}.db")
        elif kind == "router":
            self.mesh.start_router(name, *token).wait_for_log("routing for")
        else:
            self.monitors[name] = self.spawn([BIN / "kbn-monitor", "--config", self.mesh.mesh_path, *token,
                                              "--broker", name, "--data", folder / f"monitor-{name}"])
            self.monitors[name].wait_for_log("listening on")

    def processes(self, kind):
        return {"router": self.mesh.routers, "monitor": self.monitors, "broker": self.mesh.brokers,
                "aggregator": {name: each.process for name, each in self.aggregators.items()}}[kind]

    def await_health(self):
        """Both aggregators see every link up, by the monitors and by the routers."""
        for aggregator in self.aggregators.values():
            for path in "/api/v1/network", "/api/v1/routers":
                wait_for(lambda: aggregator.get(path).xml.xpath(LINKS_UP) == len(self.relays),
                         f"every link to be up in {aggregator.url}{path}")
            aggregator.await_contacts("up")
