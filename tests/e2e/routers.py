"""Sites with a real Mosquitto and a kbn-router each, and the clients and wires around them."""
import collections
import contextlib
import getpass
import random
import socket
import threading
import time

import paho.mqtt.client as mqtt
from harness import BIN, free_port, wait_for
from nats_sites import TopicClient, start_server


class Client:
    """A plain MQTT client that keeps what it gets."""

    def __init__(self, port, *filters, user=None, version=mqtt.MQTTv5):
        self.messages, granted = [], threading.Event()
        self.paho = mqtt.Client(protocol=version)
        if user:
            self.paho.username_pw_set(user, f"secret of {user}")
        self.paho.on_message = lambda client, data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *arguments: granted.set()
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        options = mqtt.SubscribeOptions(2, retainAsPublished=True) if version == mqtt.MQTTv5 else 2
        self.paho.subscribe([(each, options) for each in filters or ["nothing"]])
        wait_for(granted.is_set, "a subscription")

    def send(self, topic, payload, qos=1):
        self.paho.publish(topic, payload, qos)

    def publish(self, topic, payload, qos=1, **options):
        sent = self.paho.publish(topic, payload, qos, **options)
        wait_for(sent.is_published, "an acknowledgement")

    def payloads(self, topic=None):
        return [message.payload.decode() for message in list(self.messages) if topic in (None, message.topic)]

    def expect(self, payload, topic=None):
        wait_for(lambda: payload in self.payloads(topic), f"the message {payload[:40]!r}")

    def close(self):
        self.paho.disconnect()


class Stream(threading.Thread):
    """Publishes 0, 1, 2 and so on, until it is told to finish."""

    def __init__(self, client, topic, qos=1):
        super().__init__(daemon=True)
        self.client, self.topic, self.qos, self.count, self.ending = client, topic, qos, 0, threading.Event()
        self.start()

    def run(self):
        # Mosquitto keeps 1,000 messages for a router that is away, however slow the machine is.
        while not self.ending.wait(0.01):
            if self.count < self.limit:
                self.client.send(self.topic, str(self.count), self.qos)
                self.count += 1

    limit = 50

    def reaches(self, subscriber):
        """Waits until a message published after this call has arrived."""
        self.limit = (target := self.count + 10) + 100
        subscriber.expect(str(target), self.topic)

    def finish(self, subscriber):
        """Returns the numbers that have arrived, and those that were sent."""
        self.ending.set()
        self.join()
        self.client.publish(self.topic, "end", self.qos)
        subscriber.expect("end", self.topic)
        return [int(text) for text in subscriber.payloads(self.topic)
                if text != "end"], list(range(self.count))


class Flood(threading.Thread):
    """Publishes in bursts until it is told to finish, and stays a little ahead of a subscriber."""

    def __init__(self, client, topic, subscriber, payload=str):
        super().__init__(daemon=True)
        self.client, self.topic, self.subscriber, self.payload = client, topic, subscriber, payload
        self.sent, self.ending = [], threading.Event()
        self.start()

    def run(self):
        while not self.ending.wait(0.002):
            if len(self.sent) < len(self.subscriber.messages) + 600:
                for _ in range(5):
                    self.client.send(self.topic, payload := self.payload(len(self.sent)))
                    self.sent.append(payload)

    def goes_on(self):
        target = len(self.sent) + 100
        wait_for(lambda: len(self.subscriber.messages) > target, "more messages")

    def finish(self):
        self.ending.set()
        self.join()
        self.client.publish(self.topic, "end")
        self.subscriber.expect("end", self.topic)
        return [*self.sent, "end"]


class Wire(threading.Thread):
    """A TCP relay that can fall silent, toward the broker only. Loss shows as the wait for a resend."""

    delay_s = loss = 0

    def __init__(self, target_port):
        super().__init__(daemon=True)
        self.target_port, self.port, self.silent, self.connections = target_port, free_port(), False, 0
        self.listener = socket.create_server(("127.0.0.1", self.port))
        self.ends, self.forgotten = [], []
        self.start()

    def run(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self.target_port))
                except ConnectionError:
                    near.close()
                    continue
                self.connections += 1
                self.ends += near, far
                for ends in (near, far, True), (far, near, False):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def forget(self):
        """As a NAT does, it drops all that the present connections send from now on, and even their ends."""
        self.forgotten = list(self.ends)

    def carry(self, source, sink, outbound):
        broken = False
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                if outbound and (self.delay_s or self.loss):
                    time.sleep(self.delay_s + 0.2 * (random.random() < self.loss))
                if not (broken := broken or outbound and self.silent or source in self.forgotten):
                    sink.sendall(data)
            if source not in self.forgotten:
                sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Sites:
    """Set `topics`, `settings` and `extra`, then start(). Links are "ab bc", or pairs of longer names."""

    listen_address = "127.0.0.1"
    has_readable_frames = False  # A test that searches frames sets it, since they are compressed otherwise.

    def __init__(self, spawn, folder, links):
        self.spawn, self.folder = spawn, folder
        self.links = links.split() if isinstance(links, str) else links
        self.ports = collections.defaultdict(free_port)
        # By site: a port that routers dial in place of its broker's, and its router's folder and environment.
        self.proxy_ports, self.data_folders, self.environments = {}, {}, {}
        self.versions = {}  # by site: the version of MQTT that its clients speak, if that is not 5
        # By site with a nats-server: None for core NATS, or else its streams, such as {"PLANT": ["plant.>"]}.
        self.nats = {}
        self.topics, self.settings, self.extra = {}, {}, ""
        self.brokers, self.routers, self.wires, self.closers = {}, {}, {}, []
        self.mesh_path, self.aggregator = folder / "mesh.conf", None

    @property
    def names(self):
        return sorted({name for link in self.links for name in link})

    def data(self, name):
        return self.data_folders.get(name, self.folder / name)

    def scheme(self, name):
        return "nats" if name in self.nats else "mqtt"

    def wire(self, near, far):
        self.wires[near + far] = wire = Wire(self.ports[far])
        self.closers.append(wire.close)
        self.extra += f"[link {near} -> {far}]\nurl = {self.scheme(far)}://127.0.0.1:{wire.port}\n"
        return wire

    def mesh(self):
        # Long enough that no link dies of a busy machine, unless a test says otherwise.
        text = "" if "[router]" in self.extra else "[router]\ndead_after = 5s\n"
        text += "compression = off\n" if self.has_readable_frames else ""
        text += f"[aggregator]\nurl = {self.aggregator.url}\n" if self.aggregator else ""
        for name in self.names:
            port = self.proxy_ports.get(name, self.ports[name])
            text += (f"[broker {name}]\nhost = 127.0.0.1\nurl = {self.scheme(name)}://127.0.0.1:{port}\n"
                     f"peers = {', '.join(far for near, far in self.links if near == name)}\n"
                     f"topics = {self.topics.get(name, 'plant/#')}\n{self.settings.get(name, '')}\n")
        return text + self.extra

    def write_mesh(self):
        (self.folder / "mesh.draft").write_text(self.mesh())
        (self.folder / "mesh.draft").replace(self.mesh_path)

    def start_broker(self, name, settings="allow_anonymous true", program="/usr/sbin/mosquitto"):
        path = self.folder / f"{name}.mosquitto"
        path.write_text(f"user {getpass.getuser()}\nlistener {self.ports[name]} {self.listen_address}\n"
                        f"{settings}\n")
        self.brokers[name] = self.spawn([program, "-c", path])
        self.brokers[name].wait_for_log("running")

    def start_nats(self, name, settings=""):
        streams = self.nats[name]
        self.brokers[name] = start_server(self.spawn, self.folder, name, self.ports[name],
                                          streams is not None, settings)
        for stream, subjects in (streams or {}).items():
            self.client(name).add_stream(stream, *subjects)

    def start_router(self, name, *options):
        token = ["--token-file", self.aggregator.token_path] if self.aggregator else []
        environment = {"env": self.environments[name]} if name in self.environments else {}
        self.routers[name] = self.spawn([BIN / "kbn-router", "--config", self.mesh_path, "--broker", name,
                                         "--data", self.data(name), *token, *options], **environment)
        return self.routers[name]

    def launch(self, options=lambda name: []):
        """Starts what does not run yet, without waiting for the routers."""
        self.write_mesh()
        for name in self.names:
            if name not in self.brokers:
                (self.start_nats if name in self.nats else self.start_broker)(name)
        for name in self.names:
            if name not in self.routers:
                self.start_router(name, *options(name))
        return self

    def start(self, options=lambda name: []):
        self.launch(options)
        for link in self.links:
            for near, far in link, link[::-1]:
                self.routers[near].wait_for_log(f"{near} -> {far} is up")
                self.routers[near].wait_for_log("subscribed to")
        return self

    def client(self, name, *filters, **options):
        if name in self.nats:
            client = TopicClient(self.ports[name], *filters, **options)
        else:
            client = Client(self.ports[name], *filters,
                            **{"version": self.versions.get(name, mqtt.MQTTv5), **options})
        self.closers.append(client.close)
        return client

    def retained(self, name):
        """What a client that subscribes now gets."""
        client = self.client(name, "plant/#", "kbn/fence")
        client.publish("kbn/fence", "end")
        client.expect("end", "kbn/fence")
        client.close()
        return {message.topic: message.payload.decode() for message in client.messages if message.retain
                and message.payload}

    def status(self, name):
        routers = self.aggregator.get("/api/v1/routers", format="json").json["routers"]
        return next((router for router in routers if router["broker"] == name), {})

    def link(self, near, far, name=None):
        return next((link for link in self.status(near).get("links", [])
                     if (link["to"], link.get("name")) == (far, name)), {})

    def close(self):
        for router in self.routers.values():
            router.child.terminate()
        for close in self.closers:
            close()
