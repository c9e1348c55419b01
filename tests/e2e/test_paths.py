"""Where on a link's path a fault lies: across real routers in the lab, and wherever it is shown."""
import contextlib
import json
import os
import re

import pytest
from far_sites import FarSites
from harness import BIN, ROOT, free_port, run, wait_for
from losing import slow
from lxml import etree, html
from monitors import QUICK, broker

CHAIN = ["a", "r1", "r2", "r3", "b"]
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
FAMILIES = pytest.mark.parametrize("family", ["-4", "-6"])


class Chain(FarSites):
    """Sites a and b, with three routers between them, and a way round r2 by r4."""

    def __init__(self, spawn, folder, family):
        super().__init__(lambda command, **options: spawn(command, WITHOUT_PRIVILEGE, **options), folder,
                         "a-r1 r1-r2 r2-r3 r3-b r1-r4 r4-r3")
        self.family = family

    def address(self, host, peer):
        return self.lab("addr", self.family, host, peer)

    def start(self):
        self.lab("route", *CHAIN)
        self.hops = [self.address(host, before) for before, host in zip(CHAIN, CHAIN[1:])]
        self.describe("[monitor]\nbandwidth_interval = off\n"
                      f"[broker a]\nhost = {self.address('a', 'r1')}\npeers = b\n"
                      f"[broker b]\nhost = {self.hops[-1]}\n", "ops", self.addr("ops"))
        self.start_monitors("a", "b")
        self.await_found("//link[@state = 'up']", 2)

    def await_path(self, test, **options):
        return wait_for(lambda: self.get("/api/v1/path", from_="a", to="b").xml.xpath(f"self::*[{test}]"),
                        test, pause_s=0.2, **options)[0]

    def await_hops(self):
        self.await_found("//link[@hops = 4 and @path_mtu]", 2)


@pytest.fixture
def chain(spawn, tmp_path, family):
    with contextlib.closing(Chain(spawn, tmp_path, family)) as made:
        if family == "-6" and not os.path.exists("/proc/sys/net/ipv6"):
            pytest.skip("this host has no IPv6")
        yield made


@FAMILIES
def test_a_path_that_silently_drops_large_packets_raises_link_mtu(chain):
    chain.lab("set", "r2", "r3", "mtu=1400")
    chain.start()
    path = chain.await_path("@fault = 'black-hole'")
    assert (path.get("bad_hop"), path.get("bad_address")) == ("3", chain.hops[2])
    chain.await_hops()
    assert chain.find("//link/@path_mtu") == ["1400", "1500"]
    alert, = chain.get("/api/v1/alerts").xml.xpath("alert[@rule = 'link-mtu']")
    assert alert.get("summary").startswith("a to b drops packets over 1400 bytes")
    chain.await_found("//link[@state = 'up' and @loss_pct = 0]", 2)


@FAMILIES
def test_a_delay_a_cut_and_a_new_router_are_each_placed(chain):
    chain.shell("r2", "ip link set to-r3 mtu 1300")
    chain.start()
    chain.await_hops()
    path = chain.await_path("traceroute/@path_mtu = 1300")
    assert path.xpath("traceroute[1]/hop/@address") == chain.hops and not path.xpath("//@mtu_black_hole")
    chain.lab("set", "r1", "r2", "delay=300ms")
    chain.await_path(f"@fault = 'delay' and @bad_address = '{chain.hops[1]}'")
    chain.lab("cut", "r2", "r3")
    path = chain.await_path("@fault = 'cut'")
    assert [path.get("last_good_address"), path.get("bad_address")] == chain.hops[1:3]
    events = chain.watch()
    chain.lab("route", "a", "r1", "r4", "r3", "b")
    change = wait_for(lambda: [data for kind, data in events() if kind == "path" and data["from"] == "a"],
                      "the event")[0]
    assert change["summary"] == f"hop 2 is {chain.address('r4', 'r1')}, and was {chain.hops[1]}"


@pytest.mark.parametrize("family", ["-4"])
def test_a_traceroute_takes_the_branch_of_the_probes_and_leaves_from_the_source(chain):
    chain.lab("route", "a", "r1", "r4", "r3", "b")
    branches = {chain.address(router, "r1"): router for router in ("r2", "r4")}
    source, far = "10.202.0.1", chain.address("b", "r3")
    chain.lab("route", *CHAIN)
    if not os.path.exists("/proc/sys/net/ipv4/fib_multipath_hash_policy"):
        pytest.skip("this kernel does not balance by flow")
    chain.shell("r1", f"echo 1 >/proc/sys/net/ipv4/fib_multipath_hash_policy; ip route replace {far} "
                + " ".join(f"nexthop via {address}" for address in branches))
    # The way back leads only to the source.
    chain.shell("a", f"ip addr add {source}/32 dev lo")
    for host, towards in ("r1", "a"), ("r2", "r1"), ("r4", "r1"), ("r3", "r2"), ("b", "r3"):
        chain.shell(host, f"ip route add {source} via {chain.address(towards, host)};"
                          f"ip route replace blackhole {chain.address('a', 'r1')}")
    chain.describe(f"[monitor]\nbandwidth_interval = off\n[broker a]\nhost = {source}\n"
                   f"[broker b]\nhost = {far}\n[link a -> b]\nsource = {source}\n", "ops", chain.addr("ops"))
    chain.start_monitors("a", "b")
    chain.await_found("//link[@from = 'a' and @hops = 4]")
    hop = chain.await_path("traceroute").xpath("traceroute[1]/hop")[1]
    used = max(branches.values(), key=lambda router: chain.bytes_carried("r1", router))
    assert used == branches[hop.get("address")] and not hop.get("balanced")


@pytest.mark.parametrize("family", [slow("-4"), slow("-6")])
def test_loss_is_placed_although_routers_limit_their_icmp(chain):
    chain.start()
    chain.await_hops()
    chain.lab("set", "r2", "r3", "loss=30%")
    path = chain.await_path("@fault = 'loss'", patience=240)
    assert path.get("bad_address") == chain.hops[2]
    assert path.xpath("traceroute[1]/hop/@loss_pct")[:2] == ["0"] * 2


@FAMILIES
def test_kbnctl_prints_the_hops_and_the_mtu(chain):
    chain.lab("set", "r2", "r3", "delay=200ms", "mtu=1333")
    chain.lab("route", *CHAIN)
    hops = [chain.address(host, before) for before, host in zip(CHAIN, CHAIN[1:])]
    (chain.folder / "b.conf").write_text("[monitor]\nreflect_for = 10.0.0.0/8, fd00::/8\n"
                                         f"[broker b]\nhost = {hops[-1]}\n")
    with chain.inside("b"):
        chain.spawn([BIN / "kbn-monitor", "--config", chain.folder / "b.conf", "--broker", "b", "--memory"]
                    ).wait_for_log("listening on")
    with chain.inside("a"):
        probe = chain.spawn([BIN / "kbnctl", "probe", hops[-1], "--path", "--no-bandwidth"])
    assert probe.child.wait(240) == 0
    rows = [line.split() for line in probe.output().split("HOP")[1].splitlines()[1:5]]
    assert [row[1] for row in rows] == hops
    assert [float(row[2]) >= 200 for row in rows] == [False, False, True, True]
    assert "The path's MTU is 1333 bytes; larger packets vanish" in probe.output()
    assert f"vanish at hop 3 ({hops[2]}), after {hops[1]}" in probe.output()


def test_a_monitor_reports_a_path_once_and_not_at_all_when_told_so(monitor):
    brokers = broker("a", free_port(), peers="b") + broker("b", port := free_port())
    a, b = monitor("a", QUICK + brokers), monitor("b", f"{QUICK}traceroute = off\n{brokers}")
    a.await_link("b")
    wait_for(lambda: a.reports().xpath("report[link/traceroute/@path_mtu]/following-sibling::report[10]"),
             "a path")
    etree.XMLSchema(file=str(ROOT / "packaging/schemas/report.xsd")).assertValid(a.reports())
    assert len(a.reports().xpath("//traceroute")) < 10
    forget, = wait_for(lambda: b.reports().xpath("//traceroute"), "the empty traceroute")
    assert len(forget) == 0 and not forget.attrib
    assert set(a.reports().xpath("//hop/@address")) == {"127.0.0.1"}
    probed = json.loads(run("kbnctl", "probe", f"127.0.0.1:{port}", "--path", "--no-bandwidth",
                            "--duration", "200ms", "--format", "json").stdout)
    assert (probed["hops"], probed["path_mtu"], len(probed["traceroutes"][0]["hops"])) == (1, 9000, 1)


def report_path(aggregator, second, loss=0):
    hops = [("192.0.2.1", 0), (second, loss), ("192.0.2.9", loss)]
    hops = "".join(f"<hop address='{address}' rtt_ms='2' loss_pct='{lost}'/>" for address, lost in hops)
    answer = aggregator.post_report("<report broker='a' interval_ms='600000'><link to='b' rtt_ms='2'>"
                                    f"<traceroute path_mtu='1500'>{hops}</traceroute></link></report>")
    assert answer.status == 204, answer.text


def test_the_path_is_shown_everywhere_outlasts_a_crash_and_is_hidden_from_limited_accounts(aggregator):
    def page(path, **options):
        return html.fromstring(aggregator.get(path, headers={"Accept": "text/html"}, **options).body)

    tokens = [aggregator.kbnctl("token", "create", name, "--role", "viewer", *limit).stdout.strip()
              for name, limit in (("far", ("--brokers", "b")), ("delay", ("--metrics", "rtt_ms")))]
    streams = [aggregator.events(token=token) for token in (None, *tokens)]
    report_path(aggregator, "192.0.2.2")
    report_path(aggregator, "192.0.2.77", loss=12)
    aggregator.report("b", {"to": "a", "state": "down"}, interval_ms=600000)
    firsts = [next(event for event in stream if event[0] != "reroute") for stream in streams]
    assert [kind for kind, _, _ in firsts] == ["path", "alert", "alert"]
    assert [each["hops"][1]["address"] for each in firsts[0][2]["traceroutes"]] == ["192.0.2.77", "192.0.2.2"]
    aggregator.process.kill()
    aggregator.start()

    change = "a to b takes another path: hop 2 is 192.0.2.77, and was 192.0.2.2"
    assert page("/timeline", type="path").text_content().count(change) == 1
    link = page("/link", from_="a", to="b")
    assert change in link.text_content()
    assert "are lost at hop 2 (192.0.2.77)" in link.xpath("string(//*[@class = 'problem'])")
    assert link.xpath("//*[@id = 'path-0']//caption/b/text()") == ["Now", "Before"]
    assert link.xpath("//tr[@class = 'at-fault']/td[1]/text()") == ["2"]
    printed = aggregator.kbnctl("path", "a", "b").stdout
    assert re.search(r"^ *2 +192.0.2.77 +2[.0]* +12[.0]* +loss$", printed, re.MULTILINE), printed
    assert "Before" in printed and "12% of the packets are lost at hop 2" in printed
    assert len(aggregator.kbnctl("path", "a", "b", "--format", "csv").stdout.splitlines()) == 7

    for token in tokens:
        for path in "/api/v1/path?from=a&to=b", "/link?from=a&to=b", "/timeline", "/api/v1/network":
            text = aggregator.get(path, token=token).text
            assert "192.0.2" not in text and "path_mtu" not in text, path
    hidden, unknown = (aggregator.get("/api/v1/path", from_=name, to="b", token=tokens[0]) for name in "ac")
    assert hidden.status == unknown.status == 404
