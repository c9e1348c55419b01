"""Starts the real programs, and waits for conditions."""
import atexit
import contextlib
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from lxml import etree

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / os.environ.get("KBN_BUILD", "build") / "bin"
PATIENCE = 60

# A daemon without --data must not keep its state in the real home. One that captures comes as another user.
os.environ.pop("STATE_DIRECTORY", None)
os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="kbn-state-")
os.chmod(os.environ["XDG_STATE_HOME"], 0o711)
atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)


def shared_data(*parts):
    """A path in the public data sets beside the checkout. Skips the test when they are not there."""
    path = Path(os.environ.get("KBN_DATA", ROOT.parent / "shared" / "data")).joinpath(*parts)
    if not path.exists():
        pytest.skip(f"the data set {'/'.join(parts)} is not there; KBN_DATA names its folder")
    return path


def wait_for(condition, what, patience=PATIENCE, pause_s=0.05):
    """Returns the first true result of condition(). The patience only ends a test that has failed."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause_s)
    return result


@contextlib.contextmanager
def stopwatch(what):
    """Notes a time for bench/timings.py, which names a file in KBN_TIMINGS. Tests never judge speed."""
    began = time.monotonic()
    yield
    if path := os.environ.get("KBN_TIMINGS"):
        with open(path, "a") as timings:
            print(json.dumps({"what": what, "seconds": time.monotonic() - began}), file=timings)


_port_claims = []


def free_port():
    """A port that is free for TCP and UDP, below the range that the kernel hands out by itself.

    Nobody may listen on it for a while: its server is yet to start, or was killed, or is meant to be absent.
    So a socket with an abstract name claims it against every other test until release_ports().
    """
    while True:
        port, claim = random.SystemRandom().randrange(10000, 32000), socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0kbn-test-port-{port}")
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                with socket.socket(socket.AF_INET, kind) as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _port_claims.append(claim)
            return port


def release_ports():
    while _port_claims:
        _port_claims.pop().close()


def run(program, *arguments, expect=0, **options):
    """Runs one of our programs to its end, and checks its exit code."""
    done = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True,
                          timeout=5 * PATIENCE, **options)
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert_no_sanitizer_report(done.stderr)
    return done


def assert_no_sanitizer_report(log):
    assert not re.search(r"Sanitizer|runtime error:", log), log


class Process:
    """A daemon, with its output in files."""

    def __init__(self, command, log_path, **options):
        self.log_path, self.output_path = log_path, log_path.with_suffix(".out")
        with open(log_path, "wb") as log, open(self.output_path, "wb") as output:
            self.child = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output,
                                          stderr=log, **options)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def output(self):
        return self.output_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        def found():
            ended = self.child.poll() is not None
            match = re.search(pattern, self.log())
            assert match or not ended, f"ended before logging {pattern!r}:\n{self.log()}"
            return match
        return wait_for(found, f"{pattern!r} in {self.log_path}")

    def reload(self):
        self.child.send_signal(signal.SIGHUP)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stop(self):
        """Ends it as an init system would, and returns its exit code."""
        self.child.send_signal(signal.SIGCONT)  # later, it could hang the leak check, which stops threads
        self.child.terminate()
        try:
            return self.child.wait(PATIENCE)
        finally:
            self.kill()


class Answer:
    def __init__(self, response):
        with response:
            self.status, self.headers, self.body = response.status, response.headers, response.read()

    @property
    def text(self):
        return self.body.decode()

    @property
    def xml(self):
        assert self.status == 200, self.text
        return etree.fromstring(self.body)

    @property
    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.body)


def report(broker, *links, **attributes):
    """A <report>, with a dictionary of attributes for each link."""
    def written(pairs):
        return "".join(f" {name}={quoteattr(str(value))}" for name, value in pairs.items())
    children = "".join(f"<link{written(link)}/>" for link in links)
    return f"<report{written({'broker': broker, **attributes})}>{children}</report>"


class Aggregator:
    """A kbn-aggregator on loopback, and its API as its administrator sees it."""

    def __init__(self, spawn, folder, mesh="", address=None):
        folder.mkdir()
        self.spawn, self.data, self.mesh_path = spawn, folder / "data", folder / "mesh.conf"
        self.address = address or f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.mesh_path.write_text(mesh)
        self.start()

    def start(self, **options):
        self.process = self.spawn([BIN / "kbn-aggregator", "--config", self.mesh_path, "--data", self.data,
                                   "--listen", self.address], **options)
        self.process.wait_for_log("listening on")
        self.token_path = self.data / "admin.token"
        self.token = self.token_path.read_text().strip()

    def open(self, method, path, body=None, token=None, headers=(), **query):
        """Returns the open response. Write from_ for the parameter "from"; token="" sends none."""
        query = urllib.parse.urlencode({name.rstrip("_"): value for name, value in query.items()})
        token = self.token if token is None else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **dict(headers)}
        url = self.url + path + (("&" if "?" in path else "?") + query if query else "")
        request = urllib.request.Request(url, method=method,
                                         data=body.encode() if isinstance(body, str) else body,
                                         headers=headers)
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            return refusal

    def request(self, method, path, body=None, **options):
        return Answer(self.open(method, path, body, **options))

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post_report(self, body, **options):
        return self.request("POST", "/api/v1/reports", body, **options)

    def report(self, broker, *links, **attributes):
        answer = self.post_report(report(broker, *links, **attributes))
        assert answer.status == 204, answer.text

    def alerts(self, **options):
        return self.get("/api/v1/alerts", format="json", **options).json["alerts"]

    def routes(self, source, **options):
        answer = self.get("/api/v1/routes", from_=source, format="json", **options)
        return {route["to"]: route for route in answer.json["routes"]}

    def events(self, **options):
        """Subscribes now, and returns an iterator of (kind, id, data)."""
        response = self.open("GET", "/api/v1/events", **options)
        assert response.status == 200, response.read()
        return read_events(response)

    def kbnctl(self, *arguments, **options):
        return run("kbnctl", "--url", self.url, "--token-file", self.token_path, *arguments, **options)


def read_events(response):
    with response:
        fields, deadline = {}, time.monotonic() + PATIENCE
        for line in response:
            assert time.monotonic() < deadline, "gave up waiting for an event"
            name, _, value = line.decode().rstrip("\n").partition(": ")
            if name:
                fields[name] = value
            elif "event" in fields:
                yield fields["event"], fields.get("id"), json.loads(fields["data"])
                fields, deadline = {}, time.monotonic() + PATIENCE
