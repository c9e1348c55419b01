"""The remedy "run NAME", and the two commands in examples/remedies."""
import json
import os
import signal
import subprocess

import pytest

from harness import ROOT, free_port, run, wait_for
from monitors import broker

RULE = "[rule hot]\nwhen = //link[@x_heat > 50]\nremedy = run cool\nsummary = $(touch summary)\n"
RECORD = 'mkdir lock && echo "$KBN_STATE $KBN_FIRING $(cat)" >> calls && rmdir lock'


class Site:
    """A monitor for the broker a, which has no peers, and an aggregator at which its alerts can be raised."""

    def __init__(self, start_aggregator, monitor, folder, command, settings=""):
        self.aggregator, self.folder = start_aggregator(RULE), folder
        token = self.aggregator.kbnctl("token", "create", "a", "--role", "broker", "--brokers", "a").stdout
        (folder / "token").write_text(token)
        (folder / "local.conf").write_text(f"[command cool]\nrun = {command}\n{settings}")
        self.mesh = (f"[aggregator]\nurl = {self.aggregator.url}\n[monitor]\nreport_interval = 1h\n"
                     + broker("a", free_port()) + RULE)
        self.start = lambda: monitor("a", self.mesh, "--local", folder / "local.conf", "--token-file",
                                     folder / "token", "--data", folder / "data")
        self.monitor = self.start_and_settle()

    def start_and_settle(self):
        """Its first report retires the links that a test has reported."""
        started = self.start()
        started.process.wait_for_log("following alerts")
        wait_for(lambda: self.aggregator.get("/api/v1/network").xml.xpath("broker[@id='a'][not(link)]"),
                 "a report")
        return started

    def heat(self, source="a", **links):
        self.aggregator.report(source, *({"to": to, "x_heat": heat} for to, heat in links.items()),
                               partial="true")

    def calls(self, count):
        path = self.folder / "calls"
        wait_for(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} calls")
        lines = [line.split(" ", 2) for line in path.read_text().splitlines()]
        assert all(json.loads(event)["state"] == state for state, _, event in lines)
        return [(state, int(firing), json.loads(event)["to"]) for state, firing, event in lines]


@pytest.fixture
def site(start_aggregator, monitor, tmp_path):
    return lambda *arguments: Site(start_aggregator, monitor, tmp_path, *arguments)


def test_a_command_hears_each_alert_of_its_broker_through_restarts(site, tmp_path):
    a = site(RECORD)
    a.heat("other", z=99)
    a.heat(b=99)
    a.heat(c=99)
    a.heat(b=1)
    expected = [("firing", 1, "b"), ("firing", 2, "c"), ("resolved", 1, "b")]
    assert a.calls(3) == expected

    a.monitor.process.child.send_signal(signal.SIGSTOP)
    a.aggregator.process.kill()
    a.aggregator.start()
    a.heat(d=99)
    a.heat(d=1)
    a.monitor.process.child.send_signal(signal.SIGCONT)
    expected += [("firing", 2, "d"), ("resolved", 1, "d")]
    assert a.calls(5) == expected

    wait_for(lambda: (tmp_path / "data/remedies.json").read_text().count('"rule"') == 1, "the end of the run")
    a.monitor.process.kill()
    a.heat(c=1)
    a.start()
    assert a.calls(6) == expected + [("resolved", 0, "c")]
    assert not (tmp_path / "summary").exists()


def test_time_and_output_are_bounded(site):
    a = site('if [ $KBN_STATE = firing ]; then head -c 100000 /dev/zero | tr "\\0" x; sleep 600; fi;'
             "echo no >&2; exit 3", "timeout = 2s")
    a.heat(b=99)
    a.heat(b=1)
    log = a.monitor.process.wait_for_log("failed with exit code 3").string
    assert "killed at its timeout of 2s" in log and "says: no" in log and len(log) < 6000


def test_watch_only_says_what_it_would_run(site, tmp_path):
    a = site(RECORD, "[router]\nwatch_only = on\n")
    a.heat(b=99)
    a.heat(b=1)
    a.heat(c=99)
    wait_for(lambda: a.monitor.process.log().count("would run command cool") == 3, "three lines")
    (tmp_path / "local.conf").write_text(f"[command cool]\nrun = {RECORD}\n")
    a.monitor.process.reload()
    assert a.calls(1)[0] == ("firing", 1, "c")


def test_a_command_is_refused_in_the_mesh_file(tmp_path):
    (tmp_path / "mesh.conf").write_text("[command cool]\nrun = true\n")
    assert "--local" in run("kbnctl", "check", tmp_path / "mesh.conf", expect=2).stderr


class Host:
    """A network namespace of the test's own, so that the commands change no real host's firewall."""

    def __init__(self, spawn, folder):
        if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "nft", "list", "tables"]).returncode:
            pytest.skip("this needs root, network namespaces and nftables")
        self.spawn, self.folder = spawn, folder
        holder = spawn(["unshare", "--net", "sh", "-c", "ip link set lo up && echo up >&2 && exec sleep 600"])
        holder.wait_for_log("up")
        self.pid = holder.child.pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def run(self, *command, check=True, **variables):
        return subprocess.run([*self.enter, *map(str, command)], env={**os.environ, **variables}, timeout=60,
                              check=check).returncode

    def mosquitto(self, port):
        path = self.folder / f"{self.pid}-{port}.conf"
        path.write_text(f"user root\nlistener {port}\nallow_anonymous true\n")
        process = self.spawn([*self.enter, "/usr/sbin/mosquitto", "-c", path])
        process.wait_for_log("running")
        return process

    def subscribe(self, name, *options):
        return self.spawn([*self.enter, "mosquitto_sub", "-i", name, "-t", "news", *options])

    def publish(self, *options, check=True):
        return self.run("mosquitto_pub", "-t", "news", "-q", 1, "-r", *options, check=check)

    def remedy(self, name, *arguments, firing, check=True):
        return self.run(ROOT / "examples/remedies" / name, *arguments, KBN_FIRING=str(firing), check=check)


def hears(client, text):
    wait_for(lambda: text in client.output(), text)


ROUTER = ["-h", "127.0.0.1", "-A", "127.0.0.9"]


def test_refuse_clients(spawn, tmp_path):
    host = Host(spawn, tmp_path)
    home, client = host.mosquitto(1883), host.subscribe("old")
    home.wait_for_log("as old")
    for firing in 1, 2:
        host.remedy("refuse-clients", 1883, "127.0.0.9", "2001:db8::/32", firing=firing)
    assert host.publish("-m", "refused", check=False) != 0
    host.publish("-m", "from the router", *ROUTER)
    hears(client, "from the router")
    host.remedy("refuse-clients", 1883, firing=0)
    host.publish("-m", "welcome")
    hears(client, "welcome")
    assert home.log().count("as old") == 1


def test_move_clients(spawn, tmp_path):
    host, far, outside = (Host(spawn, tmp_path) for _ in range(3))
    for number, other in enumerate((far, outside)):
        host.run(*f"ip link add v{number} type veth peer name v{number} netns {other.pid}".split())
        for end, last in (host, 1), (other, 2):
            end.run("ip", "address", "add", f"10.0.{number}.{last}/24", "dev", f"v{number}")
            end.run("ip", "link", "set", f"v{number}", "up")
    home, spare = host.mosquitto(1883), far.mosquitto(1884)
    client, router = outside.subscribe("client", "-h", "10.0.1.1"), host.subscribe("router", *ROUTER)
    home.wait_for_log("as client")
    home.wait_for_log("as router")
    arguments = "move-clients", 1883, "10.0.0.2:1884", "127.0.0.0/8"
    host.run("sh", "-c", "echo 0 > /proc/sys/net/ipv4/ip_forward")
    assert host.remedy(*arguments, firing=1, check=False) == 1
    host.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
    host.remedy(*arguments, firing=1)
    far.publish("-p", 1884, "-m", "at the spare")
    hears(client, "at the spare")
    host.publish("-m", "at home", *ROUTER)
    hears(router, "at home")

    host.remedy(*arguments, firing=0)
    outside.publish("-h", "10.0.1.1", "-m", "back")
    hears(router, "back")
    far.publish("-p", 1884, "-m", "still there")
    hears(client, "still there")
    assert home.log().count("as router") == home.log().count("as client") == 1
    assert spare.log().count("as client") == 1
