"""Routers that meet by TLS, without a login at each other's brokers."""
import signal
import socket
import ssl

import pytest
from direct import WELCOME, DirectSites, greeting, read_to_end, record, varint
from harness import BIN, free_port, report, run, wait_for
from losing import Flow, await_alert, expect_all, keep_talking, noise, restart
from monitors import QUICK
from secured import ENVIRONMENT


@pytest.fixture
def direct(sites):
    return lambda links: sites(links, DirectSites)


@pytest.fixture
def watched(direct, start_aggregator):
    def make(links):
        mesh = direct(links)
        mesh.aggregator = start_aggregator(mesh.mesh())
        return mesh
    return make


def flow(mesh, origin, destination, topic="plant/x"):
    return Flow(mesh.client(origin), mesh.client(destination, topic), 100, topic=topic)


def connections(*ports):
    """How many connections to these ports are established."""
    rows = [line.split() for name in ("tcp", "tcp6") for line in open(f"/proc/net/{name}").readlines()[1:]]
    return sum(row[3] == "01" and int(row[1].split(":")[1], 16) in ports for row in rows)


def await_rejected(mesh, name, count):
    wait_for(lambda: mesh.status(name).get("rejected") == count, f"{count} rejected connections")


def test_one_connection_serves_both_directions_and_no_router_visits_another_broker(direct):
    mesh = direct("ab bc").start()
    keep_talking(mesh, 0)
    at_c = mesh.client("c", "plant/large")
    mesh.client("a").publish("plant/large", large := noise(3_000_000))
    expect_all(at_c, [large])
    wait_for(lambda: connections(*mesh.router_ports.values()) == 2, "one connection for each pair")
    assert not any("kbn-link-" in broker.log() for broker in mesh.brokers.values())


@pytest.mark.parametrize("inner", "ab")
@pytest.mark.parametrize("how", ["has no port", "is dial_only", "cannot be reached"])
def test_a_site_that_only_dials_out(direct, inner, how):
    mesh, outer = direct("ab"), "ab".replace(inner, "")
    if how == "has no port":
        mesh.listening.remove(inner)
    elif how == "is dial_only":
        mesh.settings[inner] = "dial_only = on"
    else:
        mesh.extra = f"[link {outer} -> {inner}]\nurl = kbns://127.0.0.1:{free_port()}\n"
    mesh.start()
    messages = flow(mesh, outer, inner)
    for name in outer, inner:
        messages.advances()
        restart(mesh, name, kill=True)
    messages.finish(may_repeat=True)
    keep_talking(mesh, 0)
    assert not any("kbn-link-" in broker.log() for broker in mesh.brokers.values())


def start_with_monitors(mesh):
    for name in mesh.names:
        mesh.settings[name] = f"probe_port = {free_port()}"
    mesh.extra = QUICK
    mesh.start()
    return {name: mesh.spawn([BIN / "kbn-monitor", "--config", mesh.mesh_path, "--broker", name, "--data",
                              mesh.folder / f"monitor-{name}", "--token-file", mesh.aggregator.token_path])
            for name in mesh.names}


def await_link(mesh, near, far, state):
    query = f"count(//link[@from = '{near}' and @to = '{far}' and @state = '{state}'])"
    wait_for(lambda: mesh.aggregator.kbnctl("query", query).stdout == "1\n", f"{near} -> {far} to be {state}")


def test_a_site_whose_broker_hangs_still_carries_transit(watched):
    mesh = watched("ab bc")
    start_with_monitors(mesh)
    await_link(mesh, "a", "b", "up")
    messages = flow(mesh, "a", "c")
    messages.advances()
    mesh.brokers["b"].child.send_signal(signal.SIGSTOP)
    await_alert(mesh, "b", "broker-down")
    messages.advances()
    messages.finish()
    await_link(mesh, "a", "b", "up")
    mesh.brokers["b"].child.send_signal(signal.SIGCONT)


def test_a_monitor_that_dies_does_not_take_its_direct_links_down(watched):
    mesh = watched("ab")
    monitors = start_with_monitors(mesh)
    await_link(mesh, "a", "b", "up")
    monitors["b"].kill()
    await_link(mesh, "a", "b", "unknown")
    mesh.routers["b"].kill()
    mesh.brokers["b"].kill()
    await_link(mesh, "a", "b", "down")


def test_a_link_moves_between_transports(direct, start_aggregator):
    mesh = direct("ab")
    mesh.listening = {"b"}
    wire, by_wire = mesh.direct_wire("b")
    by_broker = f"mqtt://127.0.0.1:{mesh.ports['b']}"
    mesh.extra = (f"[link a -> b]\nurl = kbns://127.0.0.1:{free_port()}, {by_wire}, {by_broker}\n"
                  "[rule lossy]\nwhen = //link[@loss_pct > 5]\nremedy = next-url\n"
                  "[router]\ndead_after = 3s\n")
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start_router("b").wait_for_log("listening for routers")
    mesh.start()
    there, back = flow(mesh, "a", "b"), flow(mesh, "b", "a", "plant/y")

    def await_url(url):
        wait_for(lambda: (link := mesh.link("a", "b")).get("url") == url and link["state"] == "up", url)
        there.advances()
        back.advances()

    await_url(by_wire)
    wire.silent = True
    await_url(by_broker)
    wire.silent = False
    mesh.aggregator.post_report(report("a", {"to": "b", "state": "up", "rtt_ms": 1, "loss_pct": 9}))
    await_url(by_wire)
    there.finish()
    back.finish()


def test_a_list_with_all_three_kinds_of_url_is_tried_to_its_end(direct):
    mesh = direct("ab")
    mesh.nats, mesh.listening, mesh.settings["a"] = {"b": None}, {"b"}, "dial_only = on"
    by_server = f"nats://127.0.0.1:{mesh.ports['b']}"
    mesh.extra = (f"[link a -> b]\nurl = kbns://127.0.0.1:{free_port()}, mqtt://127.0.0.1:{free_port()}, "
                  f"{by_server}\n")
    mesh.start().routers["a"].wait_for_log(f"a -> b: connected to {by_server}")
    subscriber = mesh.client("b", "plant/#")
    mesh.client("a").publish("plant/x", "arrived")
    subscriber.expect("arrived")


def test_the_local_file_of_kbnctl_init_asks_no_tls_of_a_nats_server(direct):
    """A login makes a router as strict on loopback as it is at any other address."""
    mesh = direct("ab")
    mesh.nats = {"b": None}
    mesh.make_keys()
    mesh.start_nats("b", "authorization { user: router-b, password: secret }")
    with open(mesh.folder / "b.local.conf", "a") as local:
        local.write("[broker b]\nusername = router-b\npassword = secret\n")
    assert mesh.start_router("b").wait_for_log("own broker: (connected|.*no TLS)")[1] == "connected"


def test_parallel_and_standby_links_have_connections_of_their_own(watched):
    mesh = watched("ab")
    mesh.listening = {"b"}
    wire, url = mesh.direct_wire("b")
    mesh.extra = (f"[router]\ndead_after = 2s\n[link a -> b]\nurl = {url}\n"
                  "[link a -> b lte]\nstandby = on\nsource = 127.0.0.3\n[link b -> a lte]\nstandby = on\n")
    mesh.start()
    messages = flow(mesh, "b", "a")
    messages.advances()
    assert connections(mesh.router_ports["b"]) == 1
    wire.silent = True
    messages.advances()
    wait_for(lambda: mesh.link("b", "a", "lte").get("url", "").startswith("kbns://127.0.0.3:"), "the standby")
    wire.silent = False
    wait_for(lambda: mesh.link("a", "b", "lte").get("state") == "standby", "it to close")
    messages.finish()


def test_a_site_is_shut_out_by_removing_it_from_the_file(watched):
    mesh = watched("ab bc").start()
    keep_talking(mesh, 0)
    at_c = mesh.client("c", "plant/#")
    mesh.links, mesh.listening = ["ab"], {"a", "b"}
    mesh.reload("a", "b")
    mesh.routers["c"].wait_for_log("c -> b: .*turns this site away: the mesh file of b has no link c -> b")
    mesh.routers["b"].wait_for_log("dropped a connection from c at 127.0.0.1")
    at_a = mesh.client("a", "plant/#")
    at_c.publish("plant/x", "from outside")
    keep_talking(mesh, 1)
    assert "from outside" not in at_a.payloads() and at_c.payloads() == ["from outside"]


def test_nobody_can_pass_for_a_direct_neighbour_through_the_broker(watched):
    mesh = watched("ab")
    mesh.listening = set()
    mesh.start()
    overheard = mesh.client("b", "kbn/in/a")
    frame = wait_for(lambda: overheard.messages, "a frame")[0].payload
    mesh.listening = {"a", "b"}
    mesh.reload()
    for ends in "ab", "ba":
        wait_for(lambda: mesh.link(*ends).get("url", "").startswith("kbns"), "a direct link")
    keep_talking(mesh, 0)
    before, outbox = mesh.status("b")["denied"], mesh.client("b", "kbn/out/#")
    overheard.publish("kbn/in/a", frame)
    wait_for(lambda: mesh.status("b")["denied"] > before, "the frame to be denied")
    mesh.routers["a"].kill()
    wait_for(lambda: mesh.link("b", "a")["state"] == "down", "the link to go down")
    assert not outbox.messages


def foreign_keys(folder, site):
    folder.mkdir()
    run("kbnctl", "init", "--data", "data", f"{site}=127.0.0.1", cwd=folder, env=ENVIRONMENT)
    return folder / f"{site}.keys"


def test_strangers_and_bad_frames_are_dropped_and_counted_and_harm_no_link(watched):
    mesh = watched("ab bc")
    mesh.listening = {"b"}
    mesh.routers["c"] = None  # The test plays its part.
    mesh.launch()
    del mesh.routers["c"]
    for event in "subscribed to", "a -> b is up":
        mesh.routers["a"].wait_for_log(event)
    messages, own = flow(mesh, "a", "b"), mesh.folder / "c.keys"
    foreign = foreign_keys(mesh.folder / "other", "c")
    cases = [(None, greeting(), b""), (foreign, greeting(), b""),
             (mesh.folder / "kbn-aggregator.keys", greeting(), b""),
             (mesh.folder / "b.keys", greeting(), b"has no link b -> b"),
             (own, greeting("lte"), b"has no link c -> b"), (own, greeting(version=9), b"has version 9"),
             (own, record(b"\1"), b"cannot be read"), (own, varint(2000), b""),
             (own, greeting() + varint((1 << 20) + 1), WELCOME), (own, greeting() + b"\xff" * 20, WELCOME)]
    for keys, sent, answer in cases:
        connection = mesh.call("b", keys)
        try:
            connection.sendall(sent)
        except (ssl.SSLError, ConnectionError):
            assert not answer
        got = read_to_end(connection)
        assert answer in got and (answer or not got)
    with pytest.raises(ssl.SSLError):
        mesh.call("b", own, highest=ssl.TLSVersion.TLSv1_2)
    address = "127.0.0.1", mesh.router_ports["b"]
    socket.create_connection(address).close()  # A health check is no offence.
    with socket.create_connection(address) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        read_to_end(plain)
    await_rejected(mesh, "b", len(cases) + 2)

    mesh.call("b", own).sendall(greeting() + record(b"no frame"))
    wait_for(lambda: mesh.status("b")["malformed"] == 1, "the bad frame to be counted")
    assert 0 < mesh.routers["b"].log().count("dropped a connection") < len(cases) / 2
    messages.finish()


def test_slow_handshakes_are_bounded_and_keep_no_neighbour_out(watched):
    mesh = watched("ab")
    mesh.listening = {"b"}
    mesh.start()
    messages = flow(mesh, "a", "b")
    idle = [socket.create_connection(("127.0.0.1", mesh.router_ports["b"]), 30, ("127.0.0.2", 0))
            for _ in range(300)]
    for each in idle:
        mesh.closers.append(each.close)
        try:
            each.send(b"\x16")
        except ConnectionError:
            pass
    mesh.routers["b"].wait_for_log("dropped a connection from 127.0.0.2: too many handshakes")
    restart(mesh, "a")
    messages.advances()
    await_rejected(mesh, "b", len(idle))
    assert connections(mesh.router_ports["b"]) == 1
    messages.finish()


def test_a_router_talks_only_to_the_site_that_it_means(watched):
    mesh = watched("ab ac")
    mesh.listening = {"b", "c"}
    mesh.extra = f"[link a -> b]\nurl = {mesh.url('c')}\n"
    mesh.launch()
    await_alert(mesh, "a", "the router of c answers there, and not that of b")


def test_a_new_authority_ends_the_old_ones_connections_and_a_renewal_does_not(direct):
    mesh = direct("ab").start()
    keep_talking(mesh, 0)
    wait_for(lambda: connections(*mesh.router_ports.values()) == 1, "one connection")
    logs = {name: len(router.log()) for name, router in mesh.routers.items()}
    run("kbnctl", "renew", "--config", mesh.mesh_path, "--days", 3650, env=ENVIRONMENT)
    mesh.reload()
    keep_talking(mesh, 0)
    assert not any("connected" in router.log()[logs[name]:] for name, router in mesh.routers.items())

    for path in [*mesh.folder.glob("kbn-authority.*"), *mesh.folder.glob("*.keys/*.crt")]:
        path.unlink()
    mesh.make_keys()
    mesh.reload("b")
    mesh.routers["b"].wait_for_log("b -> a: .*its certificate is refused: .*the same \"kbnctl init\"")
    mesh.reload("a")
    keep_talking(mesh, 0)


def test_what_keeps_a_router_from_starting_is_named(direct):
    mesh = direct("ab")
    mesh.make_keys()

    def start(*options, expect):
        return run("kbn-router", "--config", mesh.mesh_path, "--broker", "a", "--memory", *options,
                   expect=expect).stderr

    assert 'in [identity]; run "kbnctl init"' in start(expect=2)
    assert "is the certificate of b, and not of a" in start("--local", mesh.folder / "b.local.conf", expect=2)
    with socket.create_server(("127.0.0.1", mesh.router_ports["a"])):
        assert f"router_port: cannot listen on port {mesh.router_ports['a']}" in start(
            "--local", mesh.folder / "a.local.conf", expect=1)


def test_the_doctor_tries_each_direct_link_and_leaves_it_up(watched):
    mesh = watched("ab ac")
    mesh.listening = {"b", "c"}
    mesh.start()
    mesh.routers.pop("c").kill()
    findings = run("kbnctl", "doctor", "--config", mesh.mesh_path, "--broker", "a", "--local",
                   mesh.folder / "a.local.conf", "--token-file", mesh.aggregator.token_path, env=ENVIRONMENT,
                   expect=1).stdout
    assert "a -> b: the router there takes this site's certificate" in findings
    assert f"a -> c: {mesh.url('c')}: Connection refused" in findings
    assert "kbn/in/" not in findings
    assert mesh.routers["b"].log().count("connected from") == 1
