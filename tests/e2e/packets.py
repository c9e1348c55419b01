"""MQTT 5 packets as bytes: a client for more retained values than paho can move, and a scripted proxy."""
import collections
import contextlib
import socket
import threading
import time

from harness import PATIENCE
from routers import Wire

CONNECT, PUBLISH, PUBACK, PUBREC, SUBSCRIBE, SUBACK, UNSUBSCRIBE = 1, 3, 4, 5, 8, 9, 10
PINGREQ, PINGRESP = 12, 13
NOT_AUTHORIZED, QUOTA_EXCEEDED = 0x87, 0x97
MQTT_311, MQTT_311_BRIDGE = 4, 0x84
WRONG_VERSION, WRONG_VERSION_5 = b"\x20\2\0\1", b"\x20\3\0\x84\0"
QOS_BITS, NO_LOCAL_BIT = 0b11, 0b100


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def string(text):
    return len(text).to_bytes(2, "big") + text


def split_string(data):
    end = 2 + int.from_bytes(data[:2], "big")
    return data[2:end], data[end:]


def split_properties(data):
    """Returns the properties with their length before them, and the rest."""
    digits = next(at for at, byte in enumerate(data) if byte < 128) + 1
    end = digits + sum((byte & 127) << 7 * at for at, byte in enumerate(data[:digits]))
    return data[:end], data[end:]


class Packet(collections.namedtuple("Packet", "kind flags body")):
    def __bytes__(self):
        return bytes([self.kind << 4 | self.flags]) + varint(len(self.body)) + self.body


def read_packets(connection):
    with connection.makefile("rb") as stream:
        while first := stream.read(1):
            size = shift = 0
            while digit := stream.read(1):
                size, shift = size | (digit[0] & 127) << shift, shift + 7
                if digit[0] < 128:
                    break
            if not digit or len(body := stream.read(size)) < size:
                return
            yield Packet(first[0] >> 4, first[0] & 15, body)


def exchange(port, packets):
    """Sends packets as a new client, and returns the messages that the broker has answered them with."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        hello = Packet(CONNECT, 0, string(b"MQTT") + b"\5\2\0\0\0" + string(b""))
        connection.sendall(b"".join(map(bytes, [hello, *packets, Packet(PINGREQ, 0, b"")])))
        messages = {}
        for packet in read_packets(connection):
            if packet.kind == PINGRESP:
                return messages
            if packet.kind == PUBLISH and packet.flags & 1:
                topic, rest = split_string(packet.body)
                messages[topic.decode()] = split_properties(rest)[1]
    raise AssertionError("the broker hung up")


def write_retained(port, values):
    exchange(port, [Packet(PUBLISH, 1, string(topic.encode()) + b"\0" + value)
                    for topic, value in values.items()])


def read_retained(port, topic_filter):
    """Mosquitto cuts a replay short, so the filter should match fewer than 1,000 values."""
    return exchange(port, [Packet(SUBSCRIBE, 2, b"\0\1\0" + string(topic_filter.encode()) + b"\0")])


class LastWords(bytes):
    """A script returns these to have them sent back, and the connection closed."""


class Script:
    """What a proxy does on one connection. Each method returns the packet to pass on, or None."""

    def to_broker(self, packet):
        return packet

    def to_client(self, packet):
        return packet


class Proxy(Wire):
    """Makes Mosquitto behave as another broker does. `script` makes a Script for each connection."""

    def __init__(self, target_port, script):
        self.script, self.scripts, self.lock = script, {}, threading.Lock()
        super().__init__(target_port)

    def carry(self, source, sink, outbound):
        with self.lock:
            script = self.scripts.setdefault(source if outbound else sink, self.script())
        change = script.to_broker if outbound else script.to_client
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for packet in read_packets(source):
                packet = change(packet)
                if isinstance(packet, LastWords):
                    source.sendall(packet)
                    break
                if packet:
                    sink.sendall(bytes(packet))
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()


def put_proxy_before(mesh, name, script):
    """All routers then reach the site's broker through it. The tests' own clients do not."""
    proxy = Proxy(mesh.ports[name], script)
    mesh.proxy_ports[name] = proxy.port
    mesh.closers.append(proxy.close)
    return proxy


def filters_of(subscribe):
    """Returns a SUBSCRIBE's bytes before its filters, and each filter with its options."""
    properties, rest = split_properties(subscribe.body[2:])
    filters = []
    while rest:
        topic_filter, rest = split_string(rest)
        filters.append((topic_filter, rest[0]))
        rest = rest[1:]
    return subscribe.body[:2] + properties, filters


def with_filters(subscribe, head, filters):
    return subscribe._replace(body=head + b"".join(string(each) + bytes([options])
                                                   for each, options in filters))


class ClearsOptions(Script):
    def __init__(self, bits):
        self.bits = bits

    def to_broker(self, packet):
        if packet.kind != SUBSCRIBE:
            return packet
        head, filters = filters_of(packet)
        return with_filters(packet, head, [(each, options & ~self.bits) for each, options in filters])


class RefusesFilters(Script):
    def __init__(self, prefix):
        self.prefix, self.refused = prefix.encode(), {}

    def to_broker(self, packet):
        if packet.kind != SUBSCRIBE:
            return packet
        head, filters = filters_of(packet)
        refused = self.refused[head[:2]] = [each.startswith(self.prefix) for each, _ in filters]
        return with_filters(packet, head, [(b"nothing" if no else each, options)
                                           for (each, options), no in zip(filters, refused)])

    def to_client(self, packet):
        if packet.kind != SUBACK:
            return packet
        properties, codes = split_properties(packet.body[2:])
        refused = self.refused[packet.body[:2]]
        codes = bytes(NOT_AUTHORIZED if no else code for code, no in zip(codes, refused))
        return packet._replace(body=packet.body[:2] + properties + codes)


class IgnoresSubscribe(Script):
    def __init__(self, prefix):
        self.prefix = prefix.encode()

    def to_broker(self, packet):
        ignored = packet.kind == SUBSCRIBE and any(each.startswith(self.prefix)
                                                   for each, _ in filters_of(packet)[1])
        return None if ignored else packet


class Quota:
    """So many messages in each second, for all connections together."""

    def __init__(self, per_second):
        self.per_second, self.used, self.refusals = per_second, collections.Counter(), 0

    def allows_another(self):
        self.used[second := int(time.monotonic())] += 1
        self.refusals += self.used[second] > self.per_second
        return self.used[second] <= self.per_second


class EnforcesQuota(Script):
    """A refused message goes to a topic that nobody reads, so that its answer keeps its turn."""

    def __init__(self, quota):
        self.quota, self.answers = quota, {}

    def to_broker(self, packet):
        if packet.kind != PUBLISH or not (qos := packet.flags >> 1 & 3):
            return packet
        topic, rest = split_string(packet.body)
        if not topic.startswith(b"plant/") or self.quota.allows_another():
            return packet
        self.answers[rest[:2]] = PUBACK if qos == 1 else PUBREC
        return Packet(PUBLISH, 1 << 1, string(b"nothing") + rest)

    def to_client(self, packet):
        if packet.kind == PUBACK and (kind := self.answers.pop(packet.body[:2], None)):
            return Packet(kind, 0, packet.body[:2] + bytes([QUOTA_EXCEEDED]))
        return packet


class BlackHole(Script):
    """What TCP makes of a path that drops large IP packets: nothing passes after the first of them."""

    def __init__(self, mtu):
        self.mtu, self.stuck = mtu, set()

    def carry(self, direction, packet):
        if len(packet.body) > self.mtu:
            self.stuck.add(direction)
        return None if direction in self.stuck else packet

    def to_broker(self, packet):
        return self.carry("to the broker", packet)

    def to_client(self, packet):
        return self.carry("to the client", packet)


class EndsSession(Script):
    """Breaks each connection of the router's session after as many packets as it takes from `lives`."""

    def __init__(self, lives):
        self.lives, self.left = lives, float("inf")

    def to_broker(self, packet):
        if packet.kind == CONNECT and b"kbn-router-" in packet.body and self.lives:
            self.left = self.lives.pop()
        return self.to_client(packet)

    def to_client(self, packet):
        self.left -= 1
        if self.left < 0:
            raise ConnectionResetError
        return packet


class Only311(Script):
    """Gives `answer` to a CONNECT of any other protocol level than these."""

    def __init__(self, answer=WRONG_VERSION, levels=(MQTT_311, MQTT_311_BRIDGE)):
        self.answer, self.levels = answer, levels

    def to_broker(self, packet):
        is_refused = packet.kind == CONNECT and packet.body[6] not in self.levels
        return LastWords(self.answer) if is_refused else packet
