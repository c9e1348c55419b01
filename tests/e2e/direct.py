"""Sites whose routers meet directly, with the certificates of kbnctl init, and the records that they send."""
import socket
import ssl

from harness import free_port, run
from routers import Sites, Wire
from secured import ENVIRONMENT


class DirectSites(Sites):
    """The routers in `listening` have a router_port. By default that is all of them."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.listening = set(self.names)
        self.router_ports = {name: free_port() for name in self.names}

    def mesh(self):
        text = super().mesh()
        for name in self.listening:
            header = f"[broker {name}]\n"
            text = text.replace(header, f"{header}router_port = {self.router_ports[name]}\n")
        return text.replace("[router]\n", "[router]\nlisten = 127.0.0.1\n")

    def url(self, name):
        return f"kbns://127.0.0.1:{self.router_ports[name]}"

    def direct_wire(self, name):
        """A relay to the site's router_port, and its URL."""
        wire = Wire(self.router_ports[name])
        self.closers.append(wire.close)
        return wire, f"kbns://127.0.0.1:{wire.port}"

    def make_keys(self):
        self.write_mesh()
        run("kbnctl", "init", "--config", self.mesh_path, "--data", self.folder / "unused", env=ENVIRONMENT)

    def start_router(self, name, *options):
        local = self.folder / f"{name}.local.conf"
        if not local.exists():
            self.make_keys()
        return super().start_router(name, "--local", local, *options)

    def reload(self, *names):
        self.write_mesh()
        for name in names or self.routers:
            router = self.routers[name]
            before = router.log().count("reloaded")
            router.reload()
            router.wait_for_log(f"(?s)(reloaded.*){{{before + 1}}}")

    def call(self, name, keys, source="127.0.0.1", highest=ssl.TLSVersion.TLSv1_3):
        """A TLS connection to the site's router, with the certificate in the folder `keys`, or none."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode, context.maximum_version = False, ssl.CERT_NONE, highest
        if keys:
            context.load_cert_chain(keys / "tls.crt", keys / "tls.key")
        plain = socket.create_connection(("127.0.0.1", self.router_ports[name]), 30, (source, 0))
        connection = context.wrap_socket(plain)
        self.closers.append(connection.close)
        return connection


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def record(content):
    return varint(len(content)) + content


def greeting(link=None, version=1):
    return record(bytes([version, 0]) + (record(link.encode() + b"\0") if link else b"\0"))


WELCOME = record(b"\0")


def read_to_end(connection):
    """All that comes until the router hangs up."""
    got = b""
    try:
        while more := connection.recv(65536):
            got += more
    except (ssl.SSLError, ConnectionError):
        pass
    return got
