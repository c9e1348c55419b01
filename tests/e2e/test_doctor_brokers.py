"""What kbnctl doctor finds out about a broker: Mosquitto with other settings, and behind a relay that gives
it the habits of other brokers."""
import contextlib
import json
import re
import socket
import subprocess
import threading

import pytest
from harness import BIN, PATIENCE, assert_no_sanitizer_report, free_port, wait_for
from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from routers import Wire
from streams import Nats

CONNECT, CONNACK, SUBSCRIBE = 0x10, 0x20, 0x82


class Rewriter(Wire):
    """Passes the body of each packet through `rewrite(first byte, body)`, and drops it for None."""

    def __init__(self, target_port, rewrite):
        self.rewrite = rewrite
        super().__init__(target_port)

    def carry(self, source, sink, outbound):
        with contextlib.suppress(OSError, IndexError), source, source.makefile("rb") as stream:
            while first := stream.read(1):
                digits = [stream.read(1)[0]]
                while digits[-1] & 0x80:
                    digits.append(stream.read(1)[0])
                length = sum((digit & 0x7f) << 7 * place for place, digit in enumerate(digits))
                if (body := self.rewrite(first[0], stream.read(length))) is not None:
                    sink.sendall(first + bytes(digits if len(body) == length else [len(body)]) + body)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def on(kind, change):
    return lambda first, body: change(body) if first == kind else body


def announcing(properties):
    return on(CONNACK, lambda body: body[:2] + bytes([len(properties)]) + properties)


def with_options(change):
    return on(SUBSCRIBE, lambda body: body[:-1] + bytes([change(body[-1], body)]))


def doctor(mesh, port=None, options=()):
    """Returns the findings about site a, whose broker may be reached by another port."""
    mesh.mesh_path.write_text(mesh.mesh().replace(str(mesh.ports["a"]), str(port or mesh.ports["a"])))
    done = subprocess.run([BIN / "kbnctl", "doctor", "--config", mesh.mesh_path, "--broker", "a",
                           "--format", "json", *options], capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout, done.stderr
    assert_no_sanitizer_report(done.stderr)
    return "".join(map("{verdict} {check}: {text}\n".format_map, json.loads(done.stdout)["findings"]))


def complaints(findings):
    checks = "version|wildcards|clients|session|qos|no-local|identifiers|retained|size|trials"
    return re.findall(f"^(?:warning|problem) (?:{checks}): .*", findings, re.MULTILINE)


def test_mosquitto_can_do_all_and_is_left_as_it_was(sites):
    mesh = sites("ab")
    mesh.start_broker("a", "allow_anonymous true\nsys_interval 1")
    watcher = mesh.client("a", "#", "$SYS/broker/clients/disconnected")
    findings = doctor(mesh)
    for check in "clients", "session", "qos", "no-local", "identifiers", "retained", "size":
        assert f"ok {check}:" in findings
    assert not complaints(findings)
    assert {each.topic.split("/")[0] for each in watcher.messages} == {"kbn", "$SYS"}
    assert len([each for each in watcher.messages if each.topic.startswith("kbn/doctor/")]) == 4
    assert watcher.payloads("$SYS/broker/clients/disconnected")[-1] == "0"
    late = mesh.client("a", "kbn/#")
    late.publish("kbn/fence", "end")
    late.expect("end")
    assert late.payloads() == ["end"]


@pytest.mark.parametrize("setting, want", [
    ("max_qos 1", "warning qos: .* only QoS 1.*max_qos"),
    ("max_qos 0", "problem qos: .* only QoS 0.*max_qos"),
    ("retain_available false", "warning retained: .*retain_available"),
    ("max_packet_size 2000", "warning size: .* 2000 bytes.*max_packet_size"),
    ("acl_file {folder}/writes-nothing", r"warning trials: .*\(publishing: Not authorized\).*kbn/doctor/#"),
    ("acl_file {folder}/reads-nothing", "warning trials: .*does not arrive.*kbn/doctor/#"),
])
def test_a_setting_of_mosquitto_is_named(sites, tmp_path, setting, want):
    (tmp_path / "writes-nothing").write_text("topic read #\n")
    (tmp_path / "reads-nothing").write_text("topic write #\n")
    mesh = sites("ab")
    mesh.start_broker("a", "allow_anonymous true\n" + setting.format(folder=tmp_path))
    complaint, = complaints(doctor(mesh))
    assert re.match(want, complaint)


@pytest.mark.parametrize("rewrite, want", [
    (with_options(lambda options, body: options & ~3), "problem qos: .* only QoS 0"),
    (with_options(lambda options, body: options & ~4), "problem no-local"),
    (with_options(lambda options, body: options | 32 * (b"+" in body)), "warning retained: .* to a wildcard"),
    (with_options(lambda options, body: options | 32), "warning retained: .* retains nothing"),
    (on(SUBSCRIBE, lambda body: body[:2] + b"\0" + body[3 + body[2]:]), "warning identifiers"),
    (on(SUBSCRIBE, lambda body: None if body[-1] & 2 else body), "problem trials: .* not answer a SUBSCRIBE"),
    (announcing(b"\x29\0"), "warning identifiers"),
    (announcing(b"\x11" + (86400).to_bytes(4, "big")), "warning session: .* only 1d"),
    (on(CONNECT, lambda body: body[:7] + bytes([body[7] | 2]) + body[8:]), "problem session"),
], ids="qos-0 no-local wildcard-replay replay identifiers no-suback announced expiry no-session".split())
def test_a_habit_of_another_broker_is_named(sites, rewrite, want):
    mesh = sites("ab")
    mesh.start_broker("a")
    relay = Rewriter(mesh.ports["a"], rewrite)
    mesh.closers.append(relay.close)
    complaint, = complaints(doctor(mesh, relay.port))
    assert re.match(want, complaint)


def test_a_refused_inbox_and_a_lack_of_wildcards_are_problems(sites):
    mesh = sites("ab")
    mesh.start_broker("a")
    relay = Rewriter(mesh.ports["a"], announcing(b"\x28\0"))
    mesh.closers.append(relay.close)
    findings = doctor(mesh, relay.port)
    assert "problem wildcards" in findings
    assert "problem inbox: the broker refuses the subscription to kbn/in/+" in findings


def test_a_broker_with_only_mqtt_311_is_named(sites, spawn, tmp_path):
    port = free_port()
    Nats(spawn, tmp_path, 1, f"mqtt {{ listen: 127.0.0.1:{port} }}")
    findings = doctor(sites("ab"), port)
    assert "warning version: the broker speaks only MQTT 3.1.1" in findings
    assert re.search("problem no-local: .* would loop at a", findings)
    assert "warning qos" in findings and "ok session" in findings and "ok retained" in findings


@pytest.mark.parametrize("has_session", [False, True])
def test_clients_that_evict_each_other_are_found_and_the_session_survives(sites, tmp_path, has_session):
    mesh = sites("ab")
    (tmp_path / "local").write_text("[router]\nusername = router\npassword = any\n")
    mesh.start_broker("a", "allow_anonymous true\nuse_username_as_clientid true")

    def resume(act):
        """Connects as the router does, until `act` sets the event that it is given."""
        client, done = mqtt.Client("r", protocol=mqtt.MQTTv5), threading.Event()
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 600
        client.username_pw_set("router")
        client.connect("127.0.0.1", mesh.ports["a"], clean_start=False, properties=properties)
        act(client, lambda *arguments: done.set())
        wait_for(lambda: client.loop(0.05) or done.is_set(), "the broker")
        client.disconnect()
        assert done.is_set()

    if has_session:
        resume(lambda client, done: (setattr(client, "on_subscribe", done), client.subscribe("plant/#", 1)))
        mesh.client("a", user="app").publish("plant/1", "waits")
    complaint, = complaints(doctor(mesh, options=["--local", tmp_path / "local"]))
    assert re.match("problem clients: .*use_username_as_clientid", complaint)
    if has_session:
        resume(lambda client, done: setattr(client, "on_message", done))


def test_a_tls_handshake_that_fails_here_says_nothing_of_the_brokers_acl(sites):
    mesh = sites("ab")
    with socket.create_server(("127.0.0.1", 0)) as plain:
        def answer():
            with contextlib.suppress(OSError):
                while True:
                    with plain.accept()[0] as client:
                        client.recv(4096)
                        client.sendall(b"this is no TLS")
        threading.Thread(target=answer, daemon=True).start()
        text = mesh.mesh().replace(f"mqtt://127.0.0.1:{mesh.ports['a']}",
                                   f"mqtts://127.0.0.1:{plain.getsockname()[1]}")
        mesh.mesh = lambda: text
        findings = doctor(mesh)
    assert re.search("^problem broker: .*does not speak TLS", findings, re.MULTILINE)
    assert "without a login" not in findings
