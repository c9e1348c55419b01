"""Sites that are hosts of the network lab (tests/lab), so that their links have real rates and cuts."""
import contextlib
import ctypes
import os
import subprocess

import pytest
from harness import ROOT
from losing import DEFAULT_DEAD_AFTER
from routers import Sites

CLONE_NEWNET = 0x40000000


def enter(namespace):
    assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0


class Lab:
    """Hosts and their links. Its owner ends it with lab("down")."""

    def __init__(self, links):
        if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
            pytest.skip("the lab needs root, for its network namespaces")
        if not os.path.exists("/dev/net/tun"):
            pytest.skip("the lab needs /dev/net/tun")
        self.links, self.prefix = links, f"test{os.getpid()}"
        self.lab("up", *map("-".join, self.links))

    def directions(self):
        return [direction for link in self.links for direction in (link, link[::-1])]

    def lab(self, *words):
        return subprocess.check_output([ROOT / "tests/lab/lab", *words], text=True,
                                       env={**os.environ, "LAB_PREFIX": self.prefix}).strip()

    def shape(self, *settings):
        for near, far in self.directions():
            self.lab("set", near, far, *settings)

    def bytes_carried(self, near, far):
        return int(dict(pair.split("=") for pair in self.lab("stats", near, far).split())["bytes"])

    @contextlib.contextmanager
    def inside(self, name):
        """The sockets and the processes that this thread makes meanwhile belong to that host."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.prefix}-{name}") as host:
            enter(host)
            try:
                yield
            finally:
                enter(home)


class LabSites(Sites, Lab):
    listen_address = "0.0.0.0"  # No host of the lab has a route out of it.

    def __init__(self, spawn, folder, links):
        Sites.__init__(self, spawn, folder, links)
        Lab.__init__(self, self.links)
        self.closers.append(lambda: self.lab("down"))
        self.extra = DEFAULT_DEAD_AFTER
        for near, far in self.directions():
            url = f"mqtt://{self.lab('addr', far, near)}:{self.ports[far]}"
            self.extra += f"[link {near} -> {far}]\nurl = {url}\n"

    def start_broker(self, name, *arguments):
        with self.inside(name):
            return super().start_broker(name, *arguments)

    def start_router(self, name, *options):
        with self.inside(name):
            return super().start_router(name, *options)

    def client(self, name, *filters, **options):
        with self.inside(name):
            return super().client(name, *filters, **options)
