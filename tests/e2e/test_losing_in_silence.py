"""What a router cannot mend raises an alert, which names the site and the present cause."""
import subprocess

import pytest
from harness import BIN, free_port, wait_for
from losing import (DEFAULT_DEAD_AFTER, alerts_on, await_alert, expect_all, keep_talking, numbered,
                    publish_all, slow)
from packets import (NO_LOCAL_BIT, QOS_BITS, BlackHole, ClearsOptions, IgnoresSubscribe, RefusesFilters,
                     put_proxy_before)


def exchanges(mesh, **logins):
    """Returns a check that publishes at both sites, and is true once each has heard the other."""
    clients = {name: mesh.client(name, "plant/#", user=logins.get(name)) for name in "ab"}

    def both_have_heard():
        for name, client in clients.items():
            client.publish("plant/x", name)
        return all({"a", "b"} <= set(client.payloads()) for client in clients.values())
    return both_have_heard


def test_healthy_sites_raise_no_alert_through_restarts(watched_sites):
    mesh = watched_sites("ab").start()
    mesh.client("a").publish("plant/state", "x", retain=True)
    keep_talking(mesh, 0)
    mesh.routers["a"].kill()
    assert mesh.routers["b"].stop() == 0
    for name in "ab":
        mesh.start_router(name)
    keep_talking(mesh, 6)
    assert [alert["summary"] for name in "ab" for alert in alerts_on(mesh, name, "router|duplicate")] == []


def test_a_router_that_is_stopped_is_absent_and_nothing_else(watched_sites):
    mesh = watched_sites("ab").start()
    assert mesh.routers["b"].stop() == 0
    await_alert(mesh, "b", "^router-absent")
    assert [alert["summary"] for alert in mesh.aggregator.alerts() if alert["rule"] == "router-cut-off"] == []


def test_a_broker_that_grants_only_qos_0_is_named(watched_sites):
    mesh = watched_sites("ab")
    put_proxy_before(mesh, "b", lambda: ClearsOptions(QOS_BITS))
    wait_for(exchanges(mesh.launch()), "messages both ways")
    await_alert(mesh, "b", "QoS 0")
    assert not alerts_on(mesh, "a", "QoS")


@pytest.mark.parametrize("prefix", ["kbn/in/", "plant/"])
def test_a_broker_that_refuses_a_filter_is_named_with_it(watched_sites, prefix):
    mesh = watched_sites("ab")
    put_proxy_before(mesh, "b", lambda: RefusesFilters(prefix))
    await_alert(mesh.launch(), "b", prefix, unless=exchanges(mesh))


@pytest.mark.parametrize("prefix", ["", slow("plant/"), slow("kbn/in/")])
def test_a_broker_that_never_answers_subscribe_is_named(watched_sites, prefix):
    mesh = watched_sites("ab")
    put_proxy_before(mesh, "b", lambda: IgnoresSubscribe(prefix))
    await_alert(mesh.launch(), "b", "SUBSCRIBE|SUBACK|subscription")


@pytest.mark.parametrize("ignoring, qos", [("b", 1), ("ab", 2), slow("b", 0)])
def test_a_broker_that_ignores_no_local_makes_no_repeats(watched_sites, ignoring, qos):
    mesh = watched_sites("ab")
    for name in ignoring:
        put_proxy_before(mesh, name, lambda: ClearsOptions(NO_LOCAL_BIT))
    mesh.start()
    at = {name: mesh.client(name, "plant/+") for name in "ab"}
    sent = {name: ["same", "same", *numbered(20, name)] for name in "ab"}
    for name in "ab":
        publish_all(mesh.client(name), f"plant/{name}", sent[name], qos)

    def arrivals():
        return [(client.payloads(f"plant/{origin}"), sent[origin])
                for client in at.values() for origin in "ab"]

    await_alert(mesh, "b", "No Local", unless=lambda: all(got == due for got, due in arrivals()))
    assert all(got == due[:len(got)] for got, due in arrivals())


def test_an_acl_without_the_routers_own_topics_works_and_is_named(watched_sites, tmp_path):
    mesh = watched_sites("ab")
    allowed = "plant/#", "$SYS/#", "kbn/in/#", "kbn/out/#", "kbn/events/#", "kbn/subscribe/#", "kbn/status/#"
    (tmp_path / "acl").write_text("".join(f"topic readwrite {each}\n" for each in allowed))
    mesh.start_broker("b", f"allow_anonymous true\nacl_file {tmp_path}/acl")
    wait_for(exchanges(mesh.launch()), "messages both ways")
    await_alert(mesh, "b", "kbn/router/")


def test_use_username_as_clientid_works_or_is_named(watched_sites, tmp_path):
    mesh = watched_sites("ab")
    for name in "ab":
        (tmp_path / f"{name}.local").write_text(f"[router]\nusername = router-{name}\npassword = secret\n")
    mesh.start_broker("b", "allow_anonymous true\nuse_username_as_clientid true")
    mesh.launch(lambda name: ["--local", tmp_path / f"{name}.local"])

    def evictions():
        return mesh.brokers["b"].log().count("already connected")

    talk = exchanges(mesh, b="app")
    await_alert(mesh, "b", "use_username_as_clientid", unless=lambda: talk() and not evictions())
    assert not alerts_on(mesh, "b", "duplicate-site")


@pytest.mark.parametrize("broker", ["the same", "another"])
def test_two_routers_for_one_site_raise_duplicate_site(watched_sites, spawn, tmp_path, broker):
    mesh = watched_sites("ab").start()
    text = mesh.mesh()
    if broker == "another":
        mesh.start_broker("clone")
        text = text.replace(f":{mesh.ports['b']}\n", f":{mesh.ports['clone']}\n")
    (tmp_path / "twin.conf").write_text(text)
    twin = spawn([BIN / "kbn-router", "--config", tmp_path / "twin.conf", "--broker", "b", "--data",
                  tmp_path / "twin", "--token-file", mesh.aggregator.token_path])
    await_alert(mesh, "b", "^duplicate-site")
    assert not alerts_on(mesh, "a", "^duplicate-site")
    assert twin.stop() == 0
    wait_for(exchanges(mesh), "messages both ways, once the twin has gone")


def make_expired_certificate(folder):
    for command in ("req -x509 -newkey ed25519 -nodes -subj /CN=ca -keyout ca.key -out ca.crt",
                    "req -newkey ed25519 -nodes -subj /CN=b -addext subjectAltName=IP:127.0.0.1 "
                    "-keyout b.key -out b.csr",
                    "x509 -req -in b.csr -CA ca.crt -CAkey ca.key -copy_extensions copy -days 0 -out b.crt"):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("origin", ["a", slow("c")])
def test_an_expired_certificate_is_named_in_place_of_an_earlier_cause(watched_sites, tmp_path, origin):
    mesh, port = watched_sites("ab ac"), free_port()
    make_expired_certificate(tmp_path)
    mesh.settings["a"] = "dial_only = on"
    mesh.extra = f"[router]\nca_file = ca.crt\n[link a -> b]\nurl = mqtts://127.0.0.1:{port}\n"
    mesh.extra += f"[link c -> a]\nurl = mqtt://127.0.0.1:{mesh.ports['a']}\n"
    mesh.launch()
    mesh.routers["a"].wait_for_log("warning: a -> b: ")
    mesh.routers[origin].wait_for_log("subscribed to")
    mesh.client(origin).publish("plant/x", "waits")
    mesh.brokers["b"].stop()
    mesh.start_broker("b", f"allow_anonymous true\nlistener {port} 127.0.0.1\n"
                           f"certfile {tmp_path}/b.crt\nkeyfile {tmp_path}/b.key")
    await_alert(mesh, "a", r"\bb\b", "expired")
    await_alert(mesh, origin, r"\bb\b")


def test_a_link_that_drops_large_packets_is_adapted_to_or_named(watched_sites):
    mesh = watched_sites("ab")
    mesh.extra = DEFAULT_DEAD_AFTER
    for near, far in "ab", "ba":
        put_proxy_before(mesh, far, lambda: BlackHole(mtu=1400))
        mesh.extra += f"[link {near} -> {far}]\nurl = mqtt://127.0.0.1:{mesh.proxy_ports.pop(far)}\n"
    mesh.start()
    subscriber, sent = mesh.client("b", "plant/#"), numbered(3, size=100000)
    publish_all(mesh.client("a"), "plant/x", sent)
    await_alert(mesh, "a", r"\bb\b", "large|MTU", unless=lambda: subscriber.payloads() == sent)


def test_frames_of_another_version_are_named_and_messages_wait(watched_sites):
    mesh = watched_sites("ab").start()
    assert mesh.routers["b"].stop() == 0
    subscriber, client = mesh.client("b", "plant/#"), mesh.client("a")
    publish_all(client, "plant/x", sent := numbered(5))
    await_alert(mesh, "a", r"\bb\b", r"version\b.*\b99\b",
                unless=lambda: client.publish("kbn/in/b", b"KBN" + bytes([99]) + bytes(20)))
    mesh.start_router("b")
    expect_all(subscriber, sent)
