"""Real nats-server nodes with JetStream on loopback, and a client that is none of ours."""
import base64
import contextlib
import json
import socket

from lxml import etree

from harness import PATIENCE, free_port, wait_for


class Nats:
    def __init__(self, spawn, folder, count, settings="", login=None, limits=""):
        self.spawn, self.folder, self.login, self.nodes = spawn, folder, login or {}, {}
        self.ports, routes = {f"n{i}": free_port() for i in range(count)}, [free_port() for _ in range(count)]
        for (name, port), route in zip(self.ports.items(), routes):
            others = ", ".join(f"nats://127.0.0.1:{other}" for other in routes if other != route)
            cluster = f"cluster {{ name: kbn, listen: 127.0.0.1:{route}, routes: [{others}] }}" * (count > 1)
            (folder / f"{name}.nats").write_text(
                f'server_name: {name}\nlisten: 127.0.0.1:{port}\n{cluster}\n{settings}\n'
                f'jetstream {{ store_dir: "{folder / name}"\nlimits {{ {limits} }} }}\n')
            self.start(name)
        urls = ", ".join(f"nats://127.0.0.1:{port}" for port in self.ports.values())
        self.section = f"[jetstream]\nurl = {urls}\n"

    def start(self, name):
        self.nodes[name] = self.spawn(["/usr/sbin/nats-server", "-c", self.folder / f"{name}.nats"])
        self.nodes[name].wait_for_log("Server is ready")

    @contextlib.contextmanager
    def connection(self, patience):
        """Yields a function that sends a request and returns its answer, or {} if none comes."""
        port = next(self.ports[name] for name, node in self.nodes.items() if node.child.poll() is None)
        with socket.create_connection(("127.0.0.1", port), patience) as line, line.makefile("rb") as lines:
            hello = json.dumps({"verbose": False, "headers": True, **self.login})
            line.sendall(f"CONNECT {hello}\r\nSUB answers 1\r\n".encode())

            def ask(subject, body="", date=None):
                head = f"NATS/1.0\r\nDate: {date}\r\n\r\n".encode() if date else b"NATS/1.0\r\n\r\n"
                whole = head + body.encode()
                command = f"HPUB {subject} answers {len(head)} {len(whole)}\r\n"
                line.sendall(command.encode() + whole + b"\r\n")
                with contextlib.suppress(OSError):
                    for answer in lines:
                        if answer.startswith(b"MSG"):
                            return json.loads(lines.readline())
                return {}

            yield ask

    def ask(self, *request, patience=2, **options):
        with self.connection(patience) as ask:
            return ask(*request, **options)

    def publish(self, subject, body, **options):
        assert "seq" in self.ask(subject, body, patience=PATIENCE, **options)

    def info(self):
        return wait_for(lambda: "state" in (info := self.ask("$JS.API.STREAM.INFO.kbn-reports")) and info,
                        "the stream")

    def reports(self):
        """Every <report> in the stream."""
        last = self.info()["state"]["last_seq"]
        with self.connection(PATIENCE) as ask:
            messages = [ask("$JS.API.STREAM.MSG.GET.kbn-reports", json.dumps({"seq": number}))["message"]
                        for number in range(1, last + 1)]
        return [report for message in messages
                for report in etree.fromstring(base64.b64decode(message["data"])).iter("report")]
