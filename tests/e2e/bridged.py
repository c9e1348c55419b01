"""Sites that are joined by real Mosquitto bridges, and then by the routers that convert makes of them."""
import collections
import configparser
import itertools

from harness import run, wait_for
from packets import read_retained
from routers import Sites

# As the first line with a prefix, it keeps the fence's topic whatever the other lines say.
FENCE_LINE = "topic + both 1 fence/ fence/\n"
SETTINGS = "allow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 0\nmax_inflight_messages 1000\n"

Message = collections.namedtuple("Message", "origin topic")
Delivery = collections.namedtuple("Delivery", "message site topic")


def read_mesh(text):
    mesh = configparser.ConfigParser(interpolation=None)
    mesh.read_string(text)
    return {name: dict(mesh[name]) for name in mesh.sections() if mesh[name]}


class BridgedSites(Sites):
    """The first site of each link has the bridge. Set its text in `bridges`, by link. They form a tree.

    A fence tells that all has arrived: each site sends one behind its messages, to every site that they could
    reach. It is added to the bridges and to the flows, and convert never sees it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.bridges, self.clients, self.rounds = {}, {}, itertools.count()
        self.converted, self.fenced_pairs = "", set()

    def connections(self, name, first_line=""):
        return "".join(f"connection {near}-{far}\naddress 127.0.0.1:{self.ports[far]}\n{first_line}{text}\n"
                       for (near, far), text in self.bridges.items() if near == name)

    def watch(self):
        self.clients = {name: self.client(name, "#") for name in self.names}

    def start_bridges(self):
        # A bridge whose far end is not there yet would wait for seconds.
        while waiting := [name for name in self.names if name not in self.brokers]:
            name = next(name for name in waiting
                        if not any(near == name and far in waiting for near, far in self.links))
            self.start_broker(name, SETTINGS + self.connections(name, FENCE_LINE))
        self.fenced_pairs = set(itertools.permutations(self.names, 2))
        self.watch()
        # A bridge passes a retained value on only after it has subscribed.
        self.fence(retain=True)

    def stop_bridges(self):
        for client in self.clients.values():
            client.close()
        while self.brokers:
            self.brokers.popitem()[1].stop()

    def convert(self, *options, expect=0):
        paths = [self.folder / f"{name}.conf" for name in self.names]
        for path in paths:
            path.write_text(f"listener {self.ports[path.stem]} 127.0.0.1\n{self.connections(path.stem)}")
        done = run("kbnctl", "convert", *options, *(path.name for path in paths), cwd=self.folder,
                   expect=expect)
        self.converted = done.stdout
        return done

    def reachable(self, origin, transit):
        found = [origin]
        for site in found:
            if site == origin or site in transit:
                found += [other for link in self.links if site in link for other in link
                          if other not in found]
        return found[1:]

    def mesh(self):
        transit = read_mesh(self.converted)["router"]["transit"].split(", ")
        self.fenced_pairs = {(origin, site) for origin in self.names
                             for site in self.reachable(origin, transit)}
        fences = "".join(f"[flow fence-{origin}]\nfrom = {origin}\ntopics = fence/{origin}\n"
                         f"to = {', '.join(self.reachable(origin, transit))}\n" for origin in self.names)
        return self.converted.replace("[router]\n", "[router]\ndead_after = 5s\n") + fences + self.extra

    def start_routers(self):
        for name in self.names:
            self.start_broker(name, SETTINGS)
        self.start()
        self.watch()
        self.fence()

    def fence(self, retain=False):
        payload = f"fence {next(self.rounds)}".encode()
        for name, client in self.clients.items():
            client.paho.publish(f"fence/{name}", payload, 1, retain)

        def fenced():
            seen = {(message.topic, site) for site, client in self.clients.items()
                    for message in list(client.messages) if message.payload == payload}
            return all((f"fence/{origin}", site) in seen for origin, site in self.fenced_pairs)
        wait_for(fenced, "the fences", pause_s=0.01)

    def publish(self, messages, retain=False):
        """Counts how often each message arrives under each topic, besides once where it was published."""
        mark = f"round {next(self.rounds)}"
        sent = {f"{mark}: {message.origin} {message.topic}".encode(): message for message in messages}
        for payload, message in sent.items():
            self.clients[message.origin].paho.publish(message.topic, payload, 1, retain)
        self.fence()
        arrived = collections.Counter(Delivery(sent[each.payload], site, each.topic)
                                      for site, client in self.clients.items()
                                      for each in list(client.messages) if each.payload in sent)
        return arrived - collections.Counter(Delivery(message, *message) for message in messages)

    def retained_values(self):
        return {(site, topic): value.partition(b": ")[2] for site in self.names
                for topic, value in read_retained(self.ports[site], "#").items()
                if value.startswith(b"round")}
