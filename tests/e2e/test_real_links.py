"""Links that are far, narrow, metered or behind NAT, at default settings, in the network lab."""
import shutil
import subprocess

import pytest
from bounds import HEAVY
from far_sites import FarSites
from harness import BIN, wait_for
from losing import noise, slow
from monitors import StandIns

UP = "//link[@kind = 'broker' and @state = 'up']"
SERVICE = "10.202.0.1"  # Site a's one address, where it has several gateways.


@pytest.fixture
def far_sites(spawn, tmp_path):
    made = []

    def make(links):
        made.append(FarSites(spawn, tmp_path, links))
        return made[-1]

    yield make
    for each in made:
        each.close()


def site(name, host, extra="", scheme="mqtt"):
    return f"[broker {name}]\nhost = {host}\nurl = {scheme}://{host}\ntopics = plant/#\n{extra}\n"


def alerts_in(events):
    return [data["rule"] for kind, data in events() if kind == "alert" and data["state"] == "firing"]


def await_reports(mesh, broker, count):
    """Waits until so many more of its reports have arrived."""
    seen = set()
    wait_for(lambda: seen.update(mesh.find(f"//broker[@id = '{broker}']/@reported")) or len(seen) > count,
             f"{count} reports of {broker}")


def tls_listener(mesh, host):
    """Makes a certificate for both of a-b's addresses, and returns Mosquitto's settings."""
    certificate, key = mesh.folder / "tls.crt", mesh.folder / "tls.key"
    if not key.exists():
        names = f"subjectAltName=IP:{mesh.addr('a', 'b')},IP:{mesh.addr('b', 'a')}"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab",
                        "-addext", names, "-keyout", key, "-out", certificate],
                       check=True, capture_output=True)
    return f"listener 1883 127.0.0.1\nlistener 8883 {host}\ncertfile {certificate}\nkeyfile {key}"


def start_pair(mesh, tls=False, extra="", direct=False):
    """Sites a and b, with the aggregator at a, so that b's reports cross the link too."""
    hosts = {"a": mesh.addr("a", "b"), "b": mesh.addr("b", "a")}
    scheme, trust = ("mqtts", f"[router]\nca_file = {mesh.folder / 'tls.crt'}\n") if tls else ("mqtt", "")
    for name, host in hosts.items():
        mesh.start_broker(name, tls_listener(mesh, host) if tls else "listener 1883")
    port = "router_port = 8630\n" if direct else ""
    sites = site("a", hosts["a"], f"{port}peers = b", scheme) + site("b", hosts["b"], port, scheme)
    mesh.describe(sites + trust + extra, "a", hosts["a"])
    if direct:
        mesh.make_keys()
    events = mesh.watch()
    mesh.start_monitors("a", "b")
    mesh.start_routers("a", "b")
    return events


@pytest.mark.parametrize("delay, tls, direct",
                         [("1300ms", False, False), slow("900ms", True, False), slow("1300ms", False, True)],
                         ids=["2.6 s", "1.8 s with TLS", "2.6 s, direct"])
def test_a_far_link_works(far_sites, delay, tls, direct):
    mesh = far_sites("a-b")
    mesh.shape(f"delay={delay}")
    events = start_pair(mesh, tls, direct=direct)
    subscriber = mesh.client("b", "plant/#")
    mesh.client("a").publish("plant/x", "from afar")
    subscriber.expect("from afar")
    mesh.await_found(f"{UP}[@{'rtt_ms' if direct else 'broker_rtt_ms'} > 1700]", 2)
    mesh.await_found("//broker[@router = 'up']", 2)
    mesh.routers["b"].wait_for_log("following the routes")
    await_reports(mesh, "b", 3)
    assert not {"link-down", "broker-silent", "router-absent"} & set(alerts_in(events))
    assert "cannot report" not in mesh.monitors["b"].log()


@HEAVY
@pytest.mark.slow
@pytest.mark.parametrize("direct", [False, True])
def test_a_narrow_link_with_a_long_queue_is_never_called_down(far_sites, direct):
    mesh = far_sites("a-b")
    mesh.shape("delay=10ms", "rate=128kbit", "queue=2s")
    events = start_pair(mesh, direct=direct)
    mesh.await_found(f"{UP}[@bandwidth_mbps]", 2)
    subscriber, publisher = mesh.client("a", "plant/#"), mesh.client("b")
    sent = [noise(200000), *map(str, range(20))]
    for payload in sent:
        publisher.publish("plant/x", payload)
    subscriber.expect(sent[-1])
    assert subscriber.payloads() == sent
    await_reports(mesh, "b", 3)
    assert not {"link-down", "broker-silent", "router-absent"} & set(alerts_in(events))
    assert not any(" is down" in daemon.log() for daemon in [*mesh.monitors.values(), *mesh.routers.values()])


def put_behind_nat(mesh, gateway):
    """b reaches a through the gateway, which keeps source ports and lets nothing else in."""
    if not shutil.which("nft"):
        pytest.skip("NAT needs nft")
    mesh.forward(gateway)
    mesh.shell(gateway, f"""ip route add {SERVICE} via {mesh.addr('a', gateway)}
        nft 'add table ip nat; add chain ip nat out {{ type nat hook postrouting priority 100; }}'
        nft 'add rule ip nat out oifname "to-a" masquerade'
        nft 'add chain ip nat in {{ type filter hook input priority 0; policy drop; }}'""")
    return mesh.addr(gateway, "a")


def leave_by(mesh, gateway, as_default):
    """Returns b's address on its line to the gateway."""
    source, via = mesh.addr("b", gateway), mesh.addr(gateway, "b")
    mesh.shell("b", f"ip route add default via {via}" if as_default else
               f"ip rule add from {source} table 100; ip route add default via {via} table 100")
    return source


def test_a_site_that_dials_out_through_a_nat_that_keeps_ports_raises_no_alert(far_sites):
    mesh = far_sites("b-nat nat-a")
    mesh.shell("a", f"ip addr add {SERVICE} dev lo")
    outside = put_behind_nat(mesh, "nat")
    leave_by(mesh, "nat", as_default=True)
    mesh.describe(site("a", SERVICE, "peers = b") + site("b", outside, "dial_only = on"), "a", SERVICE)
    events = mesh.watch()
    mesh.start_broker("a"), mesh.start_broker("b")
    mesh.start_monitors("b", "a")
    mesh.await_found(f"{UP}[@from = 'a' and @address = '{outside}:8620']")
    await_reports(mesh, "a", 6)  # A broker's check would have given up by now.
    assert len(mesh.find(UP)) == 2 and alerts_in(events) == []


@pytest.mark.parametrize("dial_only", ["on", "off"])
def test_a_parallel_link_from_behind_a_nat_that_keeps_ports_is_up(far_sites, dial_only):
    mesh = far_sites("b-a b-nat nat-a")
    mesh.shell("a", f"ip addr add {SERVICE} dev lo")
    outside, source = put_behind_nat(mesh, "nat"), leave_by(mesh, "nat", as_default=False)
    mesh.describe(f"[broker a]\nhost = {mesh.addr('a', 'b')}\npeers = b\n"
                  f"[broker b]\nhost = {mesh.addr('b', 'a')}\ndial_only = {dial_only}\n"
                  f"[link b -> a lte]\nhost = {SERVICE}\nsource = {source}\n"
                  f"[link a -> b lte]\nhost = {source}\n", "ops", mesh.addr("ops"))
    mesh.start_monitors("b", "a")
    mesh.await_found(UP, 4)
    assert mesh.find("//link[@from = 'a' and @name = 'lte']/@address") == [f"{outside}:8620"]
    mesh.lab("cut", "b", "nat")
    mesh.await_found("//link[@name = 'lte' and @state = 'down']", 2)
    assert len(mesh.find(UP)) == 2


@pytest.mark.parametrize("how", ["silently", "with its route and resolver"])
def test_a_site_whose_default_route_dies_goes_on_reporting_by_its_other_uplink(far_sites, spawn, how):
    mesh = far_sites("b-dsl dsl-a b-lte lte-a")
    mesh.shape("delay=5ms")
    mesh.forward("dsl", "lte")
    mesh.shell("a", f"ip addr add {SERVICE} dev lo")
    line, source = leave_by(mesh, "dsl", as_default=True), leave_by(mesh, "lte", as_default=False)
    for gateway, address in ("dsl", line), ("lte", source):
        mesh.shell(gateway, f"ip route add {SERVICE} via {mesh.addr('a', gateway)}")
        mesh.shell("a", f"ip route add {address} via {mesh.addr(gateway, 'a')}")
    mesh.describe(site("a", "ops.invalid", "peers = b") + f"[broker b]\nhost = {line}\nurl = mqtt://{line}\n"
                  f"[link b -> a]\nhost = {SERVICE}\n"
                  f"[link b -> a lte]\nstandby = on\nhost = {SERVICE}\nsource = {source}\n"
                  f"[link a -> b lte]\nstandby = on\nhost = {source}\n", "a", SERVICE, "ops.invalid")
    for name in "ab":
        resolver = StandIns(mesh.folder / f"resolver-{name}")
        resolver.set("ops.invalid", SERVICE)
        mesh.environments[name] = {**resolver.environment, "no_proxy": "*"}
    mesh.start_broker("a"), mesh.start_broker("b")
    mesh.start_monitors("a", "b")
    mesh.start_routers("a", "b")
    mesh.await_found(f"{UP}[not(@held)]", 4)
    mesh.await_found("//broker[@router = 'up' and @interval_ms = 1000]", 2)
    with mesh.inside("b"):
        library = spawn([BIN.parent / "examples/follow-routes", mesh.aggregator.url,
                         mesh.aggregator.token_path, "b", source])
    library.wait_for_log("following")
    assert not mesh.find("//link[@month_report_bytes]")
    events, subscriber = mesh.watch(), mesh.client("a", "plant/#")

    if how == "silently":
        mesh.lab("cut", "dsl", "a")
    else:
        mesh.shell("b", "ip route del default")
        resolver.set("ops.invalid", "")
    mesh.await_found("//broker[@id = 'b' and @interval_ms = 120000]/link[not(@name) and @state = 'down']")
    mesh.client("b").publish("plant/x", "over the air")
    subscriber.expect("over the air")
    wait_for(lambda: any(data["from"] == "b" and data["changes"][0].get("link_name") == "lte"
                         for kind, data in events() if kind == "reroute"), "the reroute")
    wait_for(lambda: "a: next a by lte" in library.output(), "the library to tell of it")
    mesh.routers["b"].wait_for_log("(?s)thriftily.*following the routes")
    await_reports(mesh, "a", 9)  # A router that had stopped reporting would be absent by now.
    assert set(alerts_in(events)) == {"link-down"}

    if how == "silently":
        mesh.lab("heal", "dsl", "a")
    else:
        resolver.set("ops.invalid", SERVICE)
        leave_by(mesh, "dsl", as_default=True)
    mesh.await_found("//broker[@id = 'b' and @interval_ms = 1000]/link[@name and @month_report_bytes]")
    for daemon in mesh.monitors["b"], mesh.routers["b"]:
        daemon.wait_for_log("(?s)thriftily.*by the default route\n")
    assert set(alerts_in(events)) == {"link-down"}


def test_a_metered_site_reports_seldom_but_tells_of_trouble_at_once(far_sites):
    mesh = far_sites("a-b")
    mesh.shape("delay=10ms")
    start_pair(mesh, extra="[link b -> a]\nmetered = on\n")
    mesh.await_found(UP, 2)
    assert mesh.find("//broker/@interval_ms") == ["1000", "120000"]  # The aggregator runs on a's own host.
    mesh.await_found("//broker[@router = 'up']", 2)
    assert mesh.find("//link[@bandwidth_mbps or @month_bandwidth_test_bytes]") == []
    mesh.brokers["b"].kill()
    mesh.await_found("//broker[@id = 'b' and contains(@router_trouble, 'broker_down')]")
    mesh.await_found("//link[@from = 'a' and @state = 'down']")
    mesh.brokers["a"].kill()
    mesh.await_found("//link[@from = 'b' and @state = 'down']")


def test_the_count_of_bytes_is_close_to_what_the_wire_has_carried(far_sites):
    mesh = far_sites("a-b")
    mesh.shape("delay=10ms", "rate=20mbit", "queue=1s")  # The wire does not count what its queue drops.
    start_pair(mesh, extra="[link b -> a]\nmonthly_budget = 1TB\n")
    subscriber, publisher = mesh.client("a", "plant/#"), mesh.client("b")
    for number in range(100):
        publisher.publish("plant/x", noise(3000 + number))
    subscriber.expect(noise(3099))
    mesh.await_found("//link[@from = 'b' and @month_message_bytes > 200000 and @month_probe_bytes and "
                     "@month_bandwidth_test_bytes and @month_report_bytes and @month_heartbeat_bytes]")

    def share():
        counted, = mesh.find("//link[@from = 'a']/@month_bytes")
        return int(counted) / (mesh.bytes_carried("a", "b") + mesh.bytes_carried("b", "a"))

    wait_for(lambda: share() > 0.95, "the count to catch up")
    assert share() < 1.05
