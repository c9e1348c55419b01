"""Runs programs in the network lab (tests/lab), and prints a benchmark's table. The lab needs root."""
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / os.environ.get("KBN_BUILD", "build") / "bin"
T = TypeVar("T")


def wait_for(condition: Callable[[], Optional[T]], seconds: float) -> Optional[T]:
    """The first true result of condition(), or None when the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            return None
        time.sleep(0.01)
    return result


class Program:
    """A process in the lab, with its output in a file."""

    def __init__(self, child: "subprocess.Popen[bytes]", output: Path) -> None:
        self.child, self.output = child, output

    def text(self) -> str:
        return self.output.read_text()

    def log(self) -> str:
        return self.output.with_suffix(".log").read_text()

    def result(self) -> str:
        self.child.wait()
        return self.text()

    def stop(self) -> None:
        self.child.terminate()
        self.child.wait()

    def links(self, to: str) -> list[dict[str, str]]:
        """What a monitor without an aggregator has printed of its link to `to`."""
        return [link.attrib for link in self.reports().iter("link") if link.get("to") == to]

    def reports(self) -> ElementTree.Element:
        whole, end, _ = self.text().rpartition("</report>")
        return ElementTree.fromstring(f"<reports>{whole}{end}</reports>")

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


class Lab:
    """Hosts joined by links such as "a-b". Leaving the `with` ends all that ran in them."""

    def __init__(self, *links: str) -> None:
        self.links = [(a, b) for a, b in (link.split("-") for link in links)]
        self.scratch = tempfile.TemporaryDirectory(prefix="kbn-bench-")
        self.folder = Path(self.scratch.name)
        self.environment = {"LAB_PREFIX": f"bench{os.getpid()}", **os.environ}
        self.programs: list[Program] = []

    def __enter__(self) -> "Lab":
        if os.geteuid() != 0:
            sys.exit("the lab needs root, for its network namespaces")
        self.ask("up", *map("-".join, self.links))
        return self

    def __exit__(self, *exception: object) -> None:
        self.ask("down")
        for program in self.programs:
            program.child.kill()
            program.child.wait()
        self.scratch.cleanup()

    def ask(self, *words: object) -> str:
        command = [str(word) for word in (ROOT / "tests/lab/lab", *words)]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def set_both(self, a: str, b: str, *settings: str) -> None:
        self.ask("set", a, b, *settings)
        self.ask("set", b, a, *settings)

    def stats(self, a: str, b: str) -> dict[str, float]:
        pairs = (pair.split("=") for pair in self.ask("stats", a, b).split())
        return {name: float(value) for name, value in pairs}

    def start(self, host: str, *command: object) -> Program:
        output = self.folder / f"{len(self.programs)}.out"
        with open(output, "wb") as out, open(output.with_suffix(".log"), "wb") as log:
            child = subprocess.Popen([str(word) for word in (ROOT / "tests/lab/lab", "run", host, *command)],
                                     env=self.environment, stdin=subprocess.DEVNULL, stdout=out, stderr=log)
        self.programs.append(Program(child, output))
        return self.programs[-1]

    def await_port(self, host: str, port: int) -> None:
        if not wait_for(lambda: self.ask("run", host, "ss", "-Hlntu", f"sport = :{port}"), 20):
            sys.exit(f"nothing listens on port {port} of {host}:\n{self.programs[-1].log()}")

    def mesh(self, links: Optional[list[tuple[str, str]]] = None) -> str:
        """The sections of a mesh file for the lab's links, or for some of them."""
        pairs = [pair for a, b in links or self.links for pair in ((a, b), (b, a))]
        brokers = [f"[broker {host}]\nhost = {self.ask('addr', host, 'ops')}\n" for host in dict(pairs)]
        return "".join(brokers + [f"[link {a} -> {b}]\nhost = {self.ask('addr', b, a)}\n" for a, b in pairs])

    def monitor(self, host: str, mesh: str, *arguments: object) -> Program:
        path = self.folder / f"{len(self.programs)}.conf"
        path.write_text(mesh)
        return self.start(host, BIN / "kbn-monitor", "--config", path, "--broker", host,
                          "--data", path.with_suffix(".data"), *arguments)


class Aggregator:
    """A kbn-aggregator on the lab's host "ops"."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.url = lab, f"http://{lab.ask('addr', 'ops')}:8460"
        self.section = f"[aggregator]\nurl = {self.url}\n"
        self.token_path = lab.folder / "aggregator" / "admin.token"
        self.program = lab.start("ops", BIN / "kbn-aggregator", "--listen", self.url.removeprefix("http://"),
                                 "--data", self.token_path.parent)
        lab.await_port("ops", 8460)
        self.events: list[tuple[float, str, dict[str, Any]]] = []

    def monitor(self, host: str, mesh: str) -> Program:
        return self.lab.monitor(host, self.section + mesh, "--token-file", self.token_path)

    def curl(self, path: str) -> list[str]:
        token = self.token_path.read_text().strip()
        return ["curl", "-sSfN", "--noproxy", "*", "-H", f"Authorization: Bearer {token}", self.url + path]

    def get(self, path: str) -> Any:
        return json.loads(self.lab.ask("run", "ops", *self.curl(path)))

    def follow_events(self) -> None:
        """From now on, `events` gets the time, kind and data of each."""
        stream = self.lab.start("ops", *self.curl("/api/v1/events"))

        def follow() -> None:
            kind, line = "", ""
            with open(stream.output) as lines:
                while stream.child.poll() is None:
                    line += lines.readline()
                    if not line.endswith("\n"):
                        time.sleep(0.005)
                        continue
                    name, _, value = line.strip().partition(": ")
                    kind, line = value if name == "event" else kind, ""
                    if name == "data":
                        self.events.append((time.monotonic(), kind, json.loads(value)))

        threading.Thread(target=follow, daemon=True).start()


class Table:
    """Prints Markdown a row at a time. The last column says whether the target was met."""

    def __init__(self, *titles: str) -> None:
        self.missed = False
        print(f"Load average at the start: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.\n")
        print("|", " | ".join(titles), "| |\n|" + "---|" * (len(titles) + 1), flush=True)

    def row(self, met: bool, *cells: object) -> None:
        self.missed |= not met
        print("|", " | ".join(map(str, cells)), "| pass |" if met else "| **miss** |", flush=True)

    def note(self, *cells: object) -> None:
        """A figure that has no target."""
        print("|", " | ".join(map(str, cells)), "| |", flush=True)
