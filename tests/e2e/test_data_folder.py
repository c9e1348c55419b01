"""Where monitors and routers keep their state without --data, and what a monitor says of its disk."""
import csv
import os
import re
import shutil
import signal
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import BIN, free_port, run, wait_for

DAEMONS = pytest.mark.parametrize("daemon", ["kbn-monitor", "kbn-router"])


def write_mesh(path, site="a", aggregator=True, more=""):
    """Nothing listens at its URLs."""
    path.parent.mkdir(exist_ok=True)
    reporting = f"[aggregator]\nurl = http://127.0.0.1:{free_port()}\n" if aggregator else ""
    path.write_text(f"{reporting}[broker {site}]\nhost = 127.0.0.1\nprobe_port = {free_port()}\n"
                    f"url = mqtt://127.0.0.1:{free_port()}\n{more}")
    (path.parent / "token").write_text("any")
    return path


def command(daemon, mesh, site="a", *options):
    token = Path(mesh).parent / "token"
    return [BIN / daemon, "--config", mesh, "--broker", site, "--token-file", token, *options]


def folder_of(process):
    folder = Path(process.wait_for_log("keeping state in (.*)\n")[1])
    process.wait_for_log("routing for|measuring|watching")
    return folder


def kill(process):
    process.child.send_signal(signal.SIGKILL)
    process.child.wait()


@DAEMONS
def test_each_site_of_each_mesh_has_its_own_folder(spawn, tmp_path, daemon):
    home = {**os.environ, "XDG_STATE_HOME": str(tmp_path / "state")}
    one, two = (write_mesh(tmp_path / name / "mesh.conf") for name in ("one", "two"))
    first = spawn(command(daemon, one), env=home)
    folder = folder_of(first)
    assert folder.parent == tmp_path / "state" / daemon and re.fullmatch("a-[0-9a-f]{8}", folder.name)
    assert folder.stat().st_mode & 0o077 == 0

    second = spawn(command(daemon, two), env=home)
    assert folder_of(second) != folder and f"{folder} was made for a site of this name" in second.log()

    assert first.stop() == 0
    again = spawn(command(daemon, "../one/./mesh.conf"), env=home, cwd=two.parent)
    assert folder_of(again) == folder and "was made for" not in again.log()

    service = {**home, "STATE_DIRECTORY": f"{tmp_path}/service:{tmp_path}/other"}
    odd = write_mesh(tmp_path / "three/mesh.conf", "../x/y")
    folder = folder_of(spawn(command(daemon, odd, "../x/y"), env=service))
    assert folder.parent == tmp_path / "service" / daemon


@DAEMONS
def test_memory_must_be_asked_for(spawn, tmp_path, daemon):
    (tmp_path / "file").touch()
    no_home = {**os.environ, "XDG_STATE_HOME": str(tmp_path / "file")}
    mesh = write_mesh(tmp_path / "mesh.conf")
    refusal = run(daemon, *command(daemon, mesh)[1:], env=no_home, expect=1).stderr
    assert re.search(f"cannot keep state in {tmp_path}/file/.*Not a directory.*--data DIR.*--memory", refusal)
    both = command(daemon, mesh, "a", "--memory", "--data", tmp_path / "data")
    assert "either" in run(daemon, *both[1:], expect=2).stderr

    home = {**os.environ, "XDG_STATE_HOME": str(tmp_path / "state")}
    run(daemon, *command(daemon, mesh, "a", "--check")[1:], env=home)
    spawn(command(daemon, mesh, "a", "--memory"), env=home).wait_for_log("routing for|measuring")
    if daemon == "kbn-router":
        spawn(command(daemon, mesh, "a", "--watch-only"), env=home).wait_for_log("watching")
    assert not (tmp_path / "state").exists()


@DAEMONS
def test_one_with_nothing_to_keep_runs_without_a_folder_until_a_reload_needs_it(spawn, tmp_path, daemon):
    (tmp_path / "file").touch()
    mesh = write_mesh(tmp_path / "mesh.conf", aggregator=False, more="[router]\nwatch_only = on\n")
    process = spawn(command(daemon, mesh), env={**os.environ, "XDG_STATE_HOME": str(tmp_path / "file")})
    process.wait_for_log("watching|measuring")
    write_mesh(mesh)
    process.reload()
    process.wait_for_log("cannot keep state in")
    assert "reloaded" not in process.log()


def test_a_killed_router_without_data_loses_no_message(sites, spawn):
    mesh = sites("ab")
    mesh.start()
    subscriber = mesh.client("b", "plant/#")
    for router in mesh.routers.values():
        assert router.stop() == 0

    def start_a():
        mesh.routers["a"] = spawn([BIN / "kbn-router", "--config", mesh.mesh_path, "--broker", "a"])
        return folder_of(mesh.routers["a"])

    folder = start_a()
    mesh.routers["a"].wait_for_log("subscribed to")
    payloads = [f"message {number:03}" for number in range(100)]
    publisher = mesh.client("a")
    for payload in payloads:
        publisher.publish("plant/x", payload)
    last = payloads[-1].encode()
    wait_for(lambda: any(last in path.read_bytes() for path in folder.glob("log/*.log")), "the log")
    kill(mesh.routers["a"])
    # A new broker has no session, so only the router's folder can have the messages.
    mesh.brokers["a"].stop()
    mesh.start_broker("a")
    assert start_a() == folder
    mesh.start_router("b")
    wait_for(lambda: subscriber.payloads() == payloads, "all messages")


class Reporting:
    """A monitor without --data, whose aggregator is away."""

    def __init__(self, spawn, tmp_path, aggregator, settings="", **options):
        self.spawn, self.aggregator, self.options = spawn, aggregator, options
        self.mesh = tmp_path / "mesh.conf"
        self.mesh.write_text(
            f"[aggregator]\nurl = {aggregator.url}\n[monitor]\nreport_interval = 100ms\n{settings}\n"
            f"[broker a]\nhost = 127.0.0.1\nprobe_port = {free_port()}\npeers = b\n"
            f"[broker b]\nhost = 127.0.0.1\nprobe_port = {free_port()}\n")
        shutil.copy(aggregator.token_path, tmp_path / "token")
        assert aggregator.process.stop() == 0
        self.start()

    def start(self):
        self.process = self.spawn(command("kbn-monitor", self.mesh), **self.options)
        self.folder = folder_of(self.process)

    def segments(self):
        return sorted(self.folder.glob("monitor-spool/*/*.log"))

    def spooled(self):
        """Each record starts with four bytes of the key, which its segment's header has too."""
        contents = [path.read_bytes() for path in self.segments()]
        return sum(content[24:].count(content[8:12]) for content in contents if len(content) > 24)

    def await_spooled(self, count):
        wait_for(lambda: self.spooled() >= count, f"{count} reports in the spool")

    def await_history(self, count):
        """Starts the aggregator, and waits for that many samples from before."""
        before = datetime.now(timezone.utc)
        self.start()
        self.aggregator.start()

        def samples():
            rows = csv.DictReader(run("kbnctl", "export", "--data", self.aggregator.data).stdout.splitlines())
            return sum(datetime.fromisoformat(row["time"]) < before for row in rows)
        wait_for(lambda: samples() >= count, f"{count} samples")


def test_a_killed_monitor_without_data_loses_no_report(spawn, tmp_path, aggregator):
    site = Reporting(spawn, tmp_path, aggregator)
    site.await_spooled(20)
    kill(site.process)
    site.await_history(site.spooled())
    assert "damaged" not in site.process.log()


def test_a_monitor_outlasts_and_logs_deletion_and_damage(spawn, tmp_path, aggregator):
    site = Reporting(spawn, tmp_path, aggregator)
    site.await_spooled(10)
    site.folder.rename(site.folder.with_name(f"moved-{site.folder.name}"))
    site.process.wait_for_log("were deleted, and are written anew")
    assert site.spooled() >= 10 and site.process.stop() == 0

    count, content = site.spooled(), bytearray(site.segments()[0].read_bytes())
    content[len(content) // 2] ^= 1
    site.segments()[0].write_bytes(content)
    site.await_history(count - 1)
    assert site.process.log().count("is damaged") == 1 and list(site.folder.glob("monitor-spool/*/damaged/*"))


def test_a_monitor_logs_a_failing_disk_and_writes_what_waited_afterwards(spawn, tmp_path, aggregator):
    site = Reporting(spawn, tmp_path, aggregator)
    site.await_spooled(20)
    limit = ["prlimit", "--pid", str(site.process.child.pid)]
    # The limit must leave room for the monitor's log, which is a file too.
    wait_for(lambda: site.segments()[-1].stat().st_size > 2000 + len(site.process.log()), "a larger spool")
    subprocess.run([*limit, f"--fsize={site.segments()[-1].stat().st_size}:"], check=True)
    site.process.wait_for_log("File too large; up to 16 MiB of reports for .* wait in memory")
    count = site.spooled()
    subprocess.run([*limit, "--fsize=unlimited:"], check=True)
    site.process.wait_for_log("can be written again")
    kill(site.process)
    assert site.spooled() > count
    site.await_history(site.spooled())


def test_a_monitor_that_gives_up_root_keeps_its_folder(spawn, tmp_path, aggregator):
    if os.geteuid() != 0:
        pytest.skip("to capture needs root")
    site = Reporting(spawn, tmp_path, aggregator, "capture = lo",
                     env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    site.await_spooled(5)
    kill(site.process)
    site.await_history(site.spooled())
    assert all(path.stat().st_uid != 0 for path in [site.folder, *site.folder.rglob("*")])
