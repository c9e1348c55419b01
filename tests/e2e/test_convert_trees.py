"""Real bridges, and then the routers that kbnctl convert makes of them: the same deliveries.

KBN_TREES=200 tries that many random trees, and KBN_TREES=100-150 those seeds."""
import collections
import contextlib
import os
import random
import socket
import time

import pytest

from bridged import SETTINGS, BridgedSites, Delivery, Message, read_mesh
from harness import free_port, wait_for
from routers import Wire

SEEDS = range(*map(int, os.environ.get("KBN_TREES", "4").split("-")))
NAMES = ["hub", "north", "south", "east", "west"]
PATTERNS = ["#", "#", "#", "a/#", "a/#", "b/#", "+", "+/#", "a/+", "+/b", "+/b/#", "a", "a/b", '""']
LONGER_TOPICS = 120


def random_line(chance, site, qos):
    """Returns a topic line and its prefixes."""
    pattern = chance.choice(PATTERNS)
    local = chance.choice(["", "", "", "a/", "b/", "up/"])
    remote = chance.choice(["", "", "a/", "up/", f"{site}/", f"{site}/", f"up/{site}/"])
    if pattern == '""':
        local, remote = chance.choice(["a", "a/b", "up"]), chance.choice(["b", "a/a", site])
    elif pattern[0] in "ab" and chance.random() < 0.2:
        remote = f"{site}-"
    direction = chance.choice(["out", "in", "both", "both"])
    quoted = [prefix or '""' for prefix in (local, remote)]
    return f"topic {pattern} {direction} {chance.choice(qos)} {' '.join(quoted)}\n", {local, remote}


def random_tree(chance):
    """Returns the text of each bridge by its link, and messages that are likely to meet its lines."""
    names = NAMES[:chance.randint(3, len(NAMES))]
    qos, session = chance.choice([([0], ""), ([1, 2], ""), ([1, 2], ""), ([0, 1, 2], "cleansession true\n")])
    bridges, prefixes = {}, {""}
    for number, name in enumerate(names[1:], 1):
        link = name, chance.choice(names[:number])
        link = link[::-1] if chance.random() < 0.25 else link
        lines = [random_line(chance, name, qos) for _ in range(chance.randint(1, 3))]
        bridges[link] = session + "".join(text for text, _ in lines)
        prefixes = prefixes.union(*(used for _, used in lines))
    starts = sorted(prefixes)
    topics = {(first + rest).rstrip("/") for first in starts
              for rest in ["", "a", "b", "z", "a/b", "a/z", "z/b/z"]}
    topics = sorted(topics - {""})
    longer = [start + topic for start in starts for topic in topics if start.endswith("/")]
    count = min(len(longer), LONGER_TOPICS)
    return bridges, [Message(name, topic) for name in names
                     for topic in sorted({*topics, *chance.sample(longer, count)})]


def without_rivals(messages, deliveries):
    """Of two messages that are retained on one topic, either may stay. So this keeps just one."""
    places = {message: {tuple(message)} for message in messages}
    for delivery in deliveries:
        places[delivery.message].add((delivery.site, delivery.topic))
    taken, chosen = set(), []
    for message in sorted(messages, key=lambda each: -len(places[each])):
        if len(chosen) < 60 and not places[message] & taken:
            taken |= places[message]
            chosen.append(message)
    return chosen


def compare(sites, bridges, messages):
    """Returns the sites and the deliveries, which must be the same by bridges and by routers."""
    mesh = sites(list(bridges), BridgedSites)
    mesh.bridges = bridges
    mesh.start_bridges()
    by_bridges = mesh.publish(messages)
    retained = without_rivals(messages, by_bridges)
    retained_by_bridges, values = mesh.publish(retained, retain=True), mesh.retained_values()
    mesh.stop_bridges()
    # No message may grow too old on a busy machine.
    print(mesh.convert("--max-age", "1h").stdout)
    mesh.start_routers()
    assert listed(mesh.publish(messages)) == listed(by_bridges)
    # A bridge sends a retained message once for each line that matches it, and a router just once.
    assert listed(mesh.publish(retained, retain=True)) == sorted(set(listed(retained_by_bridges)))
    assert mesh.retained_values() == values
    return mesh, by_bridges


def listed(deliveries):
    return sorted(f"{each.message.origin} {each.message.topic} > {each.site} {each.topic}"
                  for each in deliveries.elements())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_tree_delivers_the_same(sites, seed, record_property):
    _, deliveries = compare(sites, *random_tree(random.Random(seed)))
    record_property("deliveries", len(deliveries))
    assert deliveries


def test_a_customer_cannot_open_the_plants_door(sites):
    bridges = {("plant", "hub"): "topic meter/# out\ntopic door/# in",
               ("customer", "hub"): "topic alarms/# out\ntopic door/# in"}
    mesh, deliveries = compare(sites, bridges, [Message(site, topic) for site in ("plant", "hub", "customer")
                                                for topic in ("meter/1", "door/open", "alarms/1")])
    assert listed(deliveries) == ["customer alarms/1 > hub alarms/1", "hub door/open > customer door/open",
                                  "hub door/open > plant door/open", "plant meter/1 > hub meter/1"]
    assert read_mesh(mesh.converted)["router"] == {"transit": "none"}


def test_each_sites_prefix_is_kept(sites):
    bridges = {(site, "hub"): f'topic temp/# out 1 "" {site}/\ntopic set/# in 1 "" {site}/'
               for site in ("north", "south")}
    _, deliveries = compare(sites, bridges, [Message(site, topic) for site in ("north", "south", "hub")
                                             for topic in ("temp/hall", "set/hall", "north/set/hall")])
    assert listed(deliveries) == ["hub north/set/hall > north set/hall",
                                  "north temp/hall > hub north/temp/hall",
                                  "south temp/hall > hub south/temp/hall"]


def test_the_first_line_with_a_prefix_renames_and_an_out_line_unsubscribes(sites):
    lines = ['topic a/# out 1', 'topic a/b out 1 "" first/', 'topic +/b out 1 "" second/',
             'topic # in 1 in/ up/', 'topic gone in 1', 'topic gone out 1']
    messages = [*(Message("edge", topic) for topic in ("a/a", "a/b", "b/b")),
                *(Message("hub", topic) for topic in ("up", "up/x", "gone"))]
    _, deliveries = compare(sites, {("edge", "hub"): "\n".join(lines)}, messages)
    assert listed(deliveries) == ["edge a/a > hub a/a", "edge a/b > hub first/a/b",
                                  "edge b/b > hub second/b/b", "hub up > edge in/up", "hub up/x > edge in/x"]


def test_a_bridge_repeats_a_retained_message_for_each_line_and_a_note_says_so(sites):
    mesh = sites([("edge", "hub")], BridgedSites)
    mesh.bridges = {("edge", "hub"): "topic a/# out 1\ntopic +/b out 1"}
    mesh.start_bridges()
    assert listed(mesh.publish([Message("edge", "a/b")], retain=True)) == ["edge a/b > hub a/b"] * 2
    assert "note: edge.conf:5: the bridge repeats a retained message" in mesh.convert().stderr


@pytest.mark.parametrize("text, repeated, cause", [
    ("try_private false\ntopic a/# both 1", [("edge", 1), ("hub", 1)], "the cause is try_private false"),
    ("bridge_protocol_version mqttv50\ntopic a/# out 1\ntopic +/b out 1", [("hub", 2)], "sends twice")],
    ids=["an echo", "a copy for each line"])
def test_bridges_that_repeat_a_message_are_refused(sites, text, repeated, cause):
    mesh = sites([("edge", "hub")], BridgedSites)
    mesh.bridges = {("edge", "hub"): text}
    mesh.start_bridges()
    message = Message("edge", "a/b")
    mesh.publish([message])
    mesh.fence()  # An echo needs the way there and the way back.
    copies = collections.Counter(Delivery(message, site, each.topic) for site, client in mesh.clients.items()
                                 for each in client.messages if each.topic == "a/b")
    assert sorted((each.site, count - (each.site == "edge")) for each, count in copies.items()
                  if count > (each.site == "edge")) == repeated
    assert cause in mesh.convert(expect=1).stderr


class Line(Wire):
    """A relay that can be cut, so that both ends know it."""

    def __init__(self, target_port):
        self.sockets, self.far_port, self.dead_port = [], target_port, free_port()
        super().__init__(target_port)

    def carry(self, source, sink, outbound):
        self.sockets.append(source)
        super().carry(source, sink, outbound)

    def cut(self):
        self.target_port = self.dead_port
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.target_port = self.far_port


# Each is one bridge: its settings, its QoS, and the sites that get what was published during an outage.
SESSIONS = {"toggles": ("cleansession true", 0, []),
            "clean": ("cleansession true", 1, []),
            "qos0": ("", 0, []),
            "kept": ("", 1, ["edge", "hub"]),
            "local": ("cleansession true\nlocal_cleansession false", 1, ["hub"]),
            "remote": ("local_cleansession true", 1, ["edge"]),
            "mqtt5": ("bridge_protocol_version mqttv50", 1, ["hub"])}
MAX_AGE_S = 1


class ManySessions(BridgedSites):
    def connections(self, name, first_line=""):
        return "".join(f"connection {kind}\naddress 127.0.0.1:{self.line.port}\nrestart_timeout 1\n"
                       f"{settings}\ntopic {kind} both {qos}\n"
                       for kind, (settings, qos, _) in SESSIONS.items() if name == "edge")

    def convert_through_the_line(self):
        port, self.ports["hub"] = self.ports["hub"], self.line.port
        self.convert("--max-age", f"{MAX_AGE_S}s")
        self.ports["hub"] = port
        self.converted = self.converted.replace(f":{self.line.port}", f":{port}")
        self.extra = (f"[link edge -> hub]\nurl = mqtt://127.0.0.1:{self.line.port}\n"
                      f"[link hub -> edge]\nurl = mqtt://127.0.0.1:{self.line.dead_port}\n")

    def send(self, word):
        for name, client in self.clients.items():
            for kind in SESSIONS:
                client.paho.publish(kind, f"{word} from {name}", 1)

    def received(self, word):
        return collections.Counter((each.topic, name) for name, client in self.clients.items()
                                   for each in list(client.messages) if each.topic in SESSIONS
                                   and each.payload.startswith(word.encode())
                                   and not each.payload.endswith(name.encode()))

    def wait_until_all_flows(self, word):
        wait_for(lambda: self.send(word) or len(self.received(word)) == 2 * len(SESSIONS),
                 "every bridge", pause_s=0.2)

    def outage(self, is_noticed, lasts_s):
        """Returns how many of five messages have outlasted it, by bridge and destination."""
        self.wait_until_all_flows("before")
        self.line.cut()
        wait_for(is_noticed, "both ends to notice")
        for _ in range(5):
            self.send("during")
        for client in self.clients.values():
            client.publish("other", "behind them")
        sent = time.monotonic()
        wait_for(lambda: time.monotonic() > sent + lasts_s, "the messages to grow old")
        self.line.mend()
        self.wait_until_all_flows("after")
        return self.received("during")


def test_only_what_the_bridges_queue_outlasts_an_outage(sites):
    wanted = {(kind, site): 5 for kind, (_, _, queued_for) in SESSIONS.items() for site in queued_for}
    mesh = sites([("edge", "hub")], ManySessions)
    mesh.line = Line(mesh.ports["hub"])
    mesh.closers.append(mesh.line.close)
    mesh.start_broker("hub", SETTINGS)
    mesh.start_broker("edge", SETTINGS + mesh.connections("edge"))
    mesh.watch()
    assert mesh.outage(lambda: all(each.log().count("closed its connection") >= len(SESSIONS)
                                   for each in mesh.brokers.values()), 0) == wanted
    mesh.stop_bridges()
    mesh.convert_through_the_line()
    mesh.start_routers()
    assert mesh.outage(lambda: all(" is down" in each.log() for each in mesh.routers.values()),
                       2 * MAX_AGE_S) == wanted
