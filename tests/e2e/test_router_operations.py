"""Routers with logins and ACLs, and under an aggregator and its operators."""
import json
import re
import subprocess

import pytest
from harness import ROOT, free_port, run, wait_for
from routers import Stream, Wire


def certify(folder, name, authority=None, host="localhost"):
    signer = ["-CA", folder / f"{authority}.crt", "-CAkey", folder / f"{authority}.key",
              "-addext", f"subjectAltName=DNS:{host}", "-addext",
              "basicConstraints=CA:FALSE"] if authority else []
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes",
                    "-subj", f"/CN={name}", "-keyout", folder / f"{name}.key", "-out",
                    folder / f"{name}.crt", *signer],
                   check=True, capture_output=True)


def tls_listener(folder, port, name):
    return (f"listener {port} 127.0.0.1\ncafile {folder}/ca.crt\ncertfile {folder}/{name}.crt\n"
            f"keyfile {folder}/{name}.key\nrequire_certificate true\nuse_identity_as_username true\n")


def test_a_site_that_only_dials_out_works_over_tls_under_the_example_acl(sites, tmp_path):
    """Site a is the example's dublin, and b its paris."""
    certify(tmp_path, "ca")
    for name, host in ("a", "localhost"), ("elsewhere", "other.example"), ("router-b", "b"):
        certify(tmp_path, name, "ca", host)
    acl = (ROOT / "examples/mosquitto.acl").read_text()
    (tmp_path / "acl").write_text(acl.replace("dublin", "a").replace("paris", "b"))
    (tmp_path / "passwords").write_text("".join(f"{user}:secret of {user}\n" for user in ("app", "router-a")))
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    (tmp_path / "a.password").write_text("secret of router-a\n")
    (tmp_path / "a.local").write_text("[router]\nusername = router-a\npassword_file = a.password\n")
    (tmp_path / "b.local").write_text("[broker a]\nca_file = ca.crt\n"
                                      "tls_certificate = router-b.crt\ntls_key = router-b.key\n")
    wrong, right = free_port(), free_port()
    mesh = sites("ab")
    mesh.settings["b"] = "dial_only = on"
    mesh.extra = f"[link b -> a]\nurl = mqtts://localhost:{wrong}, mqtts://localhost:{right}\n"
    mesh.extra += "[knowledge]\nsubscribable = plant/#\n"
    mesh.start_broker("a", f"password_file {tmp_path}/passwords\nacl_file {tmp_path}/acl\n"
                      + tls_listener(tmp_path, wrong, "elsewhere") + tls_listener(tmp_path, right, "a"))
    mesh.start(lambda name: ["--local", tmp_path / f"{name}.local"])
    assert "hostname mismatch" in mesh.routers["b"].log() and "kbn-link" not in mesh.brokers["b"].log()

    app, far = mesh.client("a", "plant/#", user="app"), mesh.client("b", "plant/#")
    app.publish("kbn/in/b", "forged")
    for near, other, topic in (app, far, "plant/out"), (far, app, "plant/in"):
        near.publish(topic, "x" * 300000)
        other.expect("x" * 300000, topic)
    subscriber = mesh.client("a", "kbn/status/#", "kbn/match/#", user="app")
    for owner in "other", "app":
        subscriber.publish(f"kbn/subscribe/{owner}/all", '{"topic": "plant/#"}', retain=True)
    subscriber.expect('{"state":"active","pending_sites":[]}')
    far.publish("plant/in", "matched")
    subscriber.expect("matched")
    assert {each.topic for each in subscriber.messages} == {
        "kbn/status/app/all", "kbn/match/app/all/plant/in"}
    assert "dropped" not in mesh.routers["a"].log()

    doctor = ["doctor", "--config", mesh.mesh_path, "--broker", "a"]
    findings = run("kbnctl", *doctor, "--local", tmp_path / "a.local").stdout
    assert "without a login may not write to kbn/in/b" in findings and "may write to kbn/events" in findings
    assert "replays retained values" in findings and "ended early" not in findings
    assert "Not authorized" in run("kbnctl", *doctor, expect=1).stdout


@pytest.fixture
def with_aggregator(sites, start_aggregator):
    def start(links, extra=""):
        mesh = sites(links)
        mesh.extra += extra(mesh) if extra else ""
        mesh.aggregator = start_aggregator(mesh.mesh())
        return mesh
    return start


def report(mesh, name, **rtt_ms):
    mesh.aggregator.report(name, *({"to": to, "rtt_ms": each} for to, each in rtt_ms.items()),
                           interval_ms=3600000)


def wait_for_traffic(mesh, stream, subscriber, near, far, name=None):
    before = mesh.link(near, far, name).get("forwarded", 0)
    wait_for(lambda: stream.reaches(subscriber) or mesh.link(near, far, name).get("forwarded", 0) > before,
             f"traffic from {near} to {far}")


def test_routers_follow_alerts_and_operators_and_keep_their_map_alone(with_aggregator):
    mesh = with_aggregator("ab bc ac",
                           lambda mesh: "[rule slow]\nwhen = //link[@rtt_ms > 150]\naction = avoid\n")
    for name, costs in ("a", dict(b=10, c=10)), ("b", dict(a=10, c=10)), ("c", dict(a=10, b=10)):
        report(mesh, name, **costs)
    mesh.topics = {"a": "", "c": ""}
    mesh.start().routers["a"].wait_for_log("following")
    subscriber, events = mesh.client("b", "plant/#"), mesh.client("a", "kbn/events/#")
    stream = Stream(mesh.client("a"), "plant/x")
    wait_for_traffic(mesh, stream, subscriber, "a", "b")
    report(mesh, "a", b=300, c=10)
    wait_for_traffic(mesh, stream, subscriber, "c", "b")
    wait_for(lambda: "slow" in [json.loads(event)["rule"] for event in events.payloads("kbn/events/alert")],
             "the alert's event")
    wait_for(lambda: events.payloads("kbn/events/reroute"), "the reroute's event")
    mesh.aggregator.kbnctl("pin", "a", "b", "b", "--for", "1h")
    mesh.routers["a"].wait_for_log("next c, was b(.|\n)*for b: next b, was c")
    mesh.client("a").publish("kbn/in/b", b"KBN\x01\xff")
    wait_for(lambda: mesh.status("a")["malformed"] == 1, "the count of a malformed frame")
    findings = mesh.aggregator.kbnctl("doctor", "--config", mesh.mesh_path, "--broker", "a").stdout
    for finding in "gives the map", "link to b is up", "within a second", "anyone may write", "queue .* 1000":
        assert re.search(finding, findings)

    mesh.aggregator.process.kill()
    assert mesh.routers["a"].stop() == 0
    mesh.start_router("a").wait_for_log("starting with the last map")
    stream.reaches(subscriber)
    got, sent = stream.finish(subscriber)
    assert got == sent


def test_a_drain_ends_although_the_aggregator_is_gone(with_aggregator):
    mesh = with_aggregator("ab bc ac")
    for name, costs in ("a", dict(b=1000, c=1000)), ("b", dict(a=1000, c=1000)), ("c", dict(a=1000, b=1000)):
        report(mesh, name, **costs)
    mesh.start()
    mesh.aggregator.kbnctl("drain", "a", "b", "--for", "8s")
    mesh.routers["a"].wait_for_log("for b: next c, was b")
    mesh.aggregator.process.kill()
    mesh.routers["a"].wait_for_log("next c, was b(.|\n)*for b: next b")


def test_a_link_that_is_down_on_the_map_serves_as_a_last_resort_but_a_disabled_one_does_not(with_aggregator):
    mesh = with_aggregator("ab", lambda mesh: "[rule ban]\nwhen = //link[@rtt_ms > 150]\naction = disable\n")
    mesh.aggregator.report("a", {"to": "b", "state": "down"}, interval_ms=3600000)
    mesh.start().routers["a"].wait_for_log("following")
    subscriber = mesh.client("b", "plant/#")
    mesh.client("a").publish("plant/x", "through")
    subscriber.expect("through")
    report(mesh, "a", b=300)
    mesh.routers["a"].wait_for_log("for b: next none, was b")


def test_an_alert_opens_a_standby_link_and_moves_a_link_to_its_next_url(with_aggregator):
    def extra(mesh):
        spare = mesh.spare = Wire(mesh.ports["b"])
        mesh.closers.append(spare.close)
        return (f"[link a -> b]\nurl = mqtt://127.0.0.1:{mesh.ports['b']}, mqtt://127.0.0.1:{spare.port}\n"
                "[link a -> b lte]\nstandby = on\n"
                "[rule slow]\nwhen = //link[@rtt_ms > 150]\nremedy = standby, next-url\n")
    mesh = with_aggregator("ab", extra)
    report(mesh, "a", b=10)
    mesh.start()
    subscriber = mesh.client("b", "plant/#")
    stream = Stream(mesh.client("a"), "plant/x")
    wait_for(lambda: mesh.link("a", "b", "lte").get("state") == "standby", "a closed link")
    assert mesh.spare.connections == 0
    for _ in range(3):  # a single spike moves no cost
        report(mesh, "a", b=300)
    wait_for(lambda: mesh.link("a", "b", "lte")["state"] == "up"
             and mesh.spare.connections == 1, "both remedies")
    wait_for_traffic(mesh, stream, subscriber, "a", "b", "lte")
    report(mesh, "a", b=10)
    wait_for(lambda: mesh.link("a", "b", "lte")["state"] == "standby", "the link to close")
    got, sent = stream.finish(subscriber)
    assert got == sent
