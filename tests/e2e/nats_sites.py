"""A real nats-server for a site, and a NATS client that is none of ours."""
import collections
import contextlib
import itertools
import json
import os
import socket
import threading
import uuid

from harness import wait_for

SERVER = os.environ.get("KBN_NATS_SERVER", "/usr/sbin/nats-server")
Message = collections.namedtuple("Message", "subject reply headers payload status")


def start_server(spawn, folder, name, port, jetstream=False, settings=""):
    path = folder / f"{name}.nats"
    store = f'jetstream {{ store_dir: "{folder / name}-streams" }}\n' if jetstream else ""
    path.write_text(f'server_name: "{name}"\nlisten: 127.0.0.1:{port}\n{store}{settings}\n')
    server = spawn([SERVER, "-c", path])
    server.wait_for_log("Server is ready")
    return server


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


class NatsClient:
    """Keeps what it gets in `messages`. With `answer`, it replies to each request with answer(message)."""

    def __init__(self, port, *subjects, answer=None, tls=None, **login):
        self.messages, self.errors, self.answers, self.answer = [], [], {}, answer
        self.inbox, self.numbers = f"_INBOX.{uuid.uuid4().hex}", itertools.count(1)
        self.lock, self.pings, self.pongs = threading.Lock(), 0, 0
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.socket.makefile("rb") as greeting:
            greeting.readline()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        hello = json.dumps({"verbose": False, "headers": True, "no_responders": True, **login})
        self.write(f"CONNECT {hello}\r\n".encode())
        for sid, subject in enumerate([f"{self.inbox}.*", *subjects]):
            self.write(f"SUB {subject} {sid}\r\n".encode())
        self.write(b"PING\r\n")
        self.pings = 1
        threading.Thread(target=self.read, daemon=True).start()
        wait_for(lambda: self.pongs, "the server's welcome", pause_s=0.002)

    def write(self, data):
        with self.lock:
            self.socket.sendall(data)

    def read(self):
        with contextlib.suppress(OSError, ValueError), self.socket.makefile("rb") as lines:
            for line in lines:
                verb, *fields = line.split()
                if verb in (b"MSG", b"HMSG"):
                    self.take(verb == b"HMSG", fields, lines.read(int(fields[-1]) + 2)[:-2])
                elif verb == b"PING":
                    self.write(b"PONG\r\n")
                elif verb == b"PONG":
                    self.pongs += 1
                elif verb == b"-ERR":
                    self.errors.append(line.decode())

    def take(self, has_headers, fields, body):
        size = int(fields[-2]) if has_headers else 0
        first, *lines = body[:size].decode(errors="replace").split("\r\n")
        message = Message(subject=fields[0].decode(errors="replace"), payload=body[size:],
                          reply=fields[2].decode() if len(fields) > 3 + has_headers else None,
                          headers=[(line.partition(":")[0], line.partition(":")[2].strip())
                                   for line in lines if line],
                          status=first.partition(" ")[2])
        if fields[1] == b"0":
            self.answers[message.subject] = message
            return
        self.messages.append(message)
        if self.answer and message.reply:
            self.send_raw(message.reply, self.answer(message))

    def send_raw(self, subject, payload, reply="", headers=()):
        """Publishes without waiting. Headers are pairs, or the bytes of a whole block."""
        if headers and not isinstance(headers, bytes):
            headers = "".join(f"{name}: {value}\r\n" for name, value in headers)
            headers = f"NATS/1.0\r\n{headers}\r\n".encode()
        body = (headers or b"") + as_bytes(payload)
        self.write(b"%s %s %s %s %d\r\n%s\r\n" % (b"HPUB" if headers else b"PUB", as_bytes(subject),
                                                  as_bytes(reply), b"%d" % len(headers) if headers else b"",
                                                  len(body), body))

    def flush(self):
        with self.lock:
            self.socket.sendall(b"PING\r\n")
            self.pings = target = self.pings + 1
        wait_for(lambda: self.pongs >= target, "the server's PONG", pause_s=0.002)

    def request(self, subject, payload="", **options):
        reply = f"{self.inbox}.{next(self.numbers)}"
        self.send_raw(subject, payload, reply, **options)
        return wait_for(lambda: self.answers.pop(reply, None), f"an answer on {subject}", pause_s=0.002)

    def api(self, subject, **body):
        answer = json.loads(self.request(f"$JS.API.{subject}", json.dumps(body) if body else "").payload)
        assert "error" not in answer, answer
        return answer

    def add_stream(self, name, *subjects, **config):
        return self.api(f"STREAM.CREATE.{name}", name=name, subjects=subjects, **config)

    def consumers(self, stream):
        return self.api(f"CONSUMER.LIST.{stream}")["consumers"]

    def stored(self, stream):
        """The subject and the payload of each message that the stream holds."""
        count = self.api(f"STREAM.INFO.{stream}")["state"]["messages"]
        target = f"_INBOX.{uuid.uuid4().hex}"
        reader = NatsClient(self.socket.getpeername()[1], target)
        name = self.api(f"CONSUMER.CREATE.{stream}", stream_name=stream,
                        config={"deliver_subject": target, "ack_policy": "none"})["name"]
        wait_for(lambda: len(reader.messages) >= count, f"the messages of {stream}")
        self.api(f"CONSUMER.DELETE.{stream}.{name}")
        reader.close()
        return [(message.subject, message.payload.decode()) for message in reader.messages[:count]]

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


def subject_of(topic):
    """Enough of the mapping for plain topics and filters."""
    return topic.translate(str.maketrans("/+#", ".*>"))


class TopicClient(NatsClient):
    """One that is used like routers.Client: it takes topics, and ignores the QoS."""

    def __init__(self, port, *filters, **options):
        super().__init__(port, *map(subject_of, filters), **options)

    def send(self, topic, payload, qos=1, **options):
        self.send_raw(subject_of(topic), payload, **options)

    def publish(self, topic, payload, qos=1, **options):
        self.send(topic, payload, **options)
        self.flush()

    def payloads(self, topic=None):
        return [message.payload.decode() for message in list(self.messages)
                if topic is None or subject_of(topic) == message.subject]

    def expect(self, payload, topic=None):
        wait_for(lambda: payload in self.payloads(topic), f"the message {payload[:40]!r}")
