"""One ring of all kinds of broker, with direct links and links through brokers, under faults.

    mosquitto --direct-- core --NATS-- stream --direct-- old --MQTT-- mosquitto

Every site sends to all others all the time, and each pair is held to the promise of its two kinds.
"""
import threading

from brokers import NatsMqttPort
from direct import DirectSites
from harness import wait_for
from losing import restart, without_repeats
from nats_sites import subject_of
from routers import Wire

SITES = MOSQUITTO, CORE, STREAM, OLD = "mosquitto", "core", "stream", "old"
DIRECT = [(MOSQUITTO, CORE), (STREAM, OLD)]
BY_BROKERS = [(CORE, STREAM), (OLD, MOSQUITTO)]
AHEAD = 200  # A publisher pauses when so many are under way, so that no broker's queue overflows.


def make_ring(sites):
    """Returns the mesh, and the two wires of each link."""
    mesh, wires = sites(DIRECT + BY_BROKERS, DirectSites), {}
    mesh.nats = {CORE: None, STREAM: {"ALL": [f"{name}.>" for name in SITES]}}
    mesh.topics = dict.fromkeys(SITES, "")
    mesh.extra = "[router]\ndead_after = 3s\ntransit = all\n"
    for name in SITES:
        others = ", ".join(other for other in SITES if other != name)
        mesh.extra += f"[flow {name}]\nfrom = {name}\nto = {others}\ntopics = {name}/#\n"
    for link in mesh.links:
        for near, far in link, link[::-1]:
            scheme, ports = ("kbns", mesh.router_ports) if link in DIRECT else (mesh.scheme(far), mesh.ports)
            wires.setdefault(link, []).append(wire := Wire(ports[far]))
            mesh.closers.append(wire.close)
            mesh.extra += f"[link {near} -> {far}]\nurl = {scheme}://127.0.0.1:{wire.port}\n"
    NatsMqttPort().start(mesh, OLD)
    return mesh.start(), wires


class Traffic(threading.Thread):
    """Numbers from each site, on topics of their own for one fault."""

    def __init__(self, mesh, fault):
        super().__init__(daemon=True)
        self.mesh, self.topics = mesh, {name: f"{name}/{fault}" for name in SITES}
        self.clients = {name: mesh.client(name, *(self.topics[other] for other in SITES if other != name))
                        for name in SITES}
        self.sent, self.ending = dict.fromkeys(SITES, 0), threading.Event()
        self.floors = dict.fromkeys(SITES, 0)  # No arrival before these is waited for.
        self.start()

    def got(self, origin, at):
        return [int(payload) for payload in self.clients[at].payloads(self.topics[origin])]

    def least_arrived(self, origin):
        return min(max(self.got(origin, at), default=-1) for at in SITES if at != origin)

    def run(self):
        while not self.ending.wait(0.02):
            for name in SITES:
                if self.sent[name] < max(self.least_arrived(name), self.floors[name]) + AHEAD:
                    qos = 2 if name == MOSQUITTO else 1
                    self.clients[name].send(self.topics[name], str(self.sent[name]), qos)
                    self.sent[name] += 1

    def advances(self):
        """Waits until each site has something from each other that was published after this call."""
        self.floors = dict(self.sent)
        wait_for(lambda: all(self.least_arrived(name) > self.floors[name] + 5 for name in SITES), "traffic")

    def check(self, killed=None, unseen=()):
        """`unseen` are the numbers that were published on core NATS while its router may have been away."""
        self.ending.set()
        self.join()
        pairs = [(origin, at) for origin in SITES for at in SITES if at != origin]
        for origin, at in pairs:
            needed = set(range(self.sent[origin])) - set(unseen if origin == CORE else ())
            wait_for(lambda: needed <= set(self.got(origin, at)), f"all of {origin} at {at}")
        stored = self.clients[STREAM].stored("ALL")
        for origin, at in pairs:
            got = self.got(origin, at)
            if at == STREAM:
                got = [int(text) for subject, text in stored if subject == subject_of(self.topics[origin])]
            # QoS 1 is at least once, and the old broker sends again behind later messages.
            resent_by_broker = killed == origin == OLD
            redelivered = killed == at and at != STREAM
            if resent_by_broker or redelivered:
                got = without_repeats(got)
            assert len(got) == len(set(got)), f"{origin} to {at} has repeats"
            assert resent_by_broker or got == sorted(got), f"{origin} to {at} is out of order"
            assert set(range(self.sent[origin])) - set(got) <= set(unseen if origin == CORE else ())
        for client in self.clients.values():
            client.close()


def test_a_cut_of_either_kind_of_link_is_routed_around_with_nothing_lost_or_repeated(sites):
    mesh, wires = make_ring(sites)
    for near, far in DIRECT[0], BY_BROKERS[0]:
        router, traffic = mesh.routers[near], Traffic(mesh, f"cut-{near}")
        traffic.advances()
        before = len(router.log())
        for wire in wires[near, far]:
            wire.silent = True
        traffic.advances()
        wait_for(lambda: f"{near} -> {far} is down" in router.log()[before:], "the link to go down")
        before = len(router.log())
        for wire in wires[near, far]:
            wire.silent = False
        wait_for(lambda: f"{near} -> {far} is up" in router.log()[before:], "the link to return")
        traffic.advances()
        traffic.check()


def test_sigkill_of_each_router_keeps_each_kinds_promise(sites):
    mesh, _ = make_ring(sites)
    for name in SITES:
        traffic = Traffic(mesh, f"kill-{name}")
        traffic.advances()
        safe = traffic.least_arrived(CORE)
        restart(mesh, name, kill=True).wait_for_log("subscribed to")
        traffic.advances()
        traffic.check(killed=name, unseen=range(safe + 1, traffic.floors[CORE] + 1) if name == CORE else ())
