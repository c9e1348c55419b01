"""Real monitors on loopback, and what they print."""
import contextlib
import os
import random
import select
import socket
import subprocess
import threading

import pytest
from lxml import etree

from harness import BIN, ROOT, free_port, wait_for

QUICK = "[monitor]\nprobe_interval = 20ms\nreport_interval = 200ms\nbandwidth_interval = off\n"


def broker(name, port, host="127.0.0.1", **settings):
    lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
    return f"[broker {name}]\nhost = {host}\nprobe_port = {port}\n{lines}"


def skip_without_ipv6():
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind(("::1", 0))
    except OSError:
        pytest.skip("this host has no IPv6 loopback")


def self_signed(folder):
    """The paths of a new certificate for 127.0.0.1, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


def mosquitto(spawn, folder, settings, program="/usr/sbin/mosquitto"):
    path = folder / f"mosquitto-{free_port()}.conf"
    path.write_text(f"user root\n{settings}\n")
    process = spawn([program, "-c", path])
    process.wait_for_log("running")
    return process, path


def nats(spawn, port, *options):
    process = spawn(["/usr/sbin/nats-server", "-a", "127.0.0.1", "-p", port, *options])
    process.wait_for_log("Server is ready")
    return process


class Monitor:
    def __init__(self, spawn, folder, name, mesh, *arguments, **options):
        self.mesh_path = folder / f"mesh-{free_port()}.conf"
        self.mesh_path.write_text(mesh)
        self.process = spawn([BIN / "kbn-monitor", "--config", self.mesh_path, "--broker", name, *arguments],
                             **options)
        self.process.wait_for_log("listening on")

    def reports(self):
        whole, end, _ = self.process.output().rpartition("</report>")
        return etree.fromstring(f"<reports>{whole}{end}</reports>")

    def links(self, to):
        return [dict(link.attrib) for link in self.reports().xpath("report/link[@to = $to]", to=to)]

    def await_link(self, to, test="@state = 'up'"):
        """Waits for a new report whose link passes an XPath test, and returns that link."""
        path, seen = f"report[position() > $seen]/link[@to = $to][{test}]", len(self.reports())
        return dict(wait_for(lambda: self.reports().xpath(path, seen=seen, to=to), f"{to}: {test}")[0].attrib)

    def await_report(self, test):
        """Waits for a new report that passes an XPath test, and returns its attributes."""
        path, seen = f"report[position() > $seen][{test}]", len(self.reports())
        return dict(wait_for(lambda: self.reports().xpath(path, seen=seen), test)[0].attrib)

    def reload(self, mesh):
        self.mesh_path.write_text(mesh)
        self.process.reload()


class StandIns:
    """The resolver, the wall clock and the syncs of the programs that get `environment`; see stand_ins.c."""

    def __init__(self, folder):
        self.folder, library = folder, folder / "stand_ins.so"
        folder.mkdir()
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, ROOT / "tests/e2e/stand_ins.c"],
            check=True)
        self.environment = {**os.environ, "LD_PRELOAD": str(library), "STAND_INS": str(folder),
                            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

    def set(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)


class Nat(threading.Thread):
    """Passes on what comes to `port`, from a port of its own that can change, and lets answers back in."""

    delay_s = loss = 0

    def __init__(self, far_port):
        super().__init__()
        self.far, self.near, self.ended, self.cut, self.passed = ("127.0.0.1",
                                                                  far_port), None, False, False, []
        self.sockets = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(3)]
        for each in self.sockets:
            each.bind(("127.0.0.1", 0))
        self.inside, self.outside = self.sockets[:2]
        self.port = self.inside.getsockname()[1]

    def change_port(self):
        self.outside = self.sockets[2]

    def run(self):
        while not self.ended:
            for ready in select.select([self.inside, self.outside], [], [], 0.05)[0]:
                packet, sender = ready.recvfrom(65535)
                if ready is self.inside:
                    self.near = sender
                if not self.cut and random.random() >= self.loss:
                    self.passed.append((ready is self.inside, packet))
                    way, address = (self.outside, self.far) if ready is self.inside else (self.inside,
                                                                                          self.near)
                    if self.delay_s and ready is self.inside:
                        threading.Timer(self.delay_s, self.send_late, (way, packet, address)).start()
                    else:
                        way.sendto(packet, address)

    @staticmethod
    def send_late(way, packet, address):
        with contextlib.suppress(OSError):  # closed meanwhile
            way.sendto(packet, address)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.ended = True
        self.join()
        for each in self.sockets:
            each.close()
