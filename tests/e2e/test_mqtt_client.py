"""Our MQTT client, as kbn-bench uses it, between real brokers and other people's clients."""
import base64
import json
import os
import socket
import ssl
import subprocess
import time

import paho.mqtt.client as mqtt
import pytest
from harness import BIN, PATIENCE, free_port, run, wait_for
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from routers import Client
from streams import Nats
from test_router_operations import certify


@pytest.fixture
def mesh(sites):
    return sites("ab")


def start_broker(mesh, settings=""):
    mesh.start_broker("a", f"allow_anonymous true\n{settings}")
    return f"mqtt://127.0.0.1:{mesh.ports['a']}"


def capture(spawn, url, count, *options):
    process = spawn([BIN / "kbn-bench", "capture", "mqtt", url, "--topic", "in/#", "--count", count,
                     *options])
    process.wait_for_log("capturing")
    return process


def captured(process):
    assert process.child.wait(PATIENCE) == 0
    return [json.loads(line.split(" ", 1)[1]) for line in process.output().splitlines() if line[0] != "#"]


def feed(url, records, *options, expect=0):
    lines = "".join(f"0 {json.dumps(record)}\n" for record in records)
    return run("kbn-bench", "feed", "--to", url, "--speed", "max", *options, input=lines, expect=expect)


def tls_listener(folder, name="server", settings=""):
    port = free_port()
    return f"mqtts://localhost:{port}", (f"listener {port} 127.0.0.1\ncafile {folder}/ca.crt\n{settings}\n"
                                         f"certfile {folder}/{name}.crt\nkeyfile {folder}/{name}.key\n")


@pytest.mark.parametrize("tls", [False, True])
def test_every_qos_and_size_crosses_mosquitto_in_both_directions(mesh, spawn, tmp_path, tls):
    certify(tmp_path, "ca")
    certify(tmp_path, "server", "ca")
    secure, listener = tls_listener(tmp_path)
    plain = start_broker(mesh, "max_inflight_messages 2\n" + listener)
    url, options = (secure, ["--ca-file", tmp_path / "ca.crt"]) if tls else (plain, [])
    sent = [(qos, os.urandom(size // 2).hex()) for qos in range(3) for size in (0, 2, 128, 16384, 300000)]
    sent += [(2, "x" * 15000000)] + [(2, str(number)) for number in range(100)]
    ours, theirs = capture(spawn, url, len(sent), *options), mesh.client("a", "out/#")
    for qos, payload in sent:
        theirs.publish("in/é", payload, qos)
    records = captured(ours)
    assert [(each["qos"], each["payload"]) for each in records] == sent
    feed(url, [{**each, "topic": "out/é"} for each in records], *options)
    wait_for(lambda: len(theirs.messages) == len(sent), "the messages")
    assert [(each.qos, each.payload.decode()) for each in theirs.messages] == sent


def test_properties_from_mosquitto_pub_reach_paho_with_their_empty_strings(mesh, spawn):
    url = start_broker(mesh)
    ours, theirs = capture(spawn, url, 2), mesh.client("a", "out")
    subprocess.run(["mosquitto_pub", "-V", "5", "-p", str(mesh.ports["a"]), "-t", "in", "-q", "2", "-m", "x",
                    *"-D publish content-type text/plain -D publish correlation-data 42".split(),
                    *"-D publish payload-format-indicator 1 -D publish response-topic back".split(),
                    *"-D publish user-property k 1 -D publish user-property k 2".split()], check=True)
    empty = Properties(PacketTypes.PUBLISH)
    empty.ContentType, empty.UserProperty = "", ("", "")
    theirs.publish("in", "y", 2, properties=empty)
    feed(url, [{**each, "topic": "out"} for each in captured(ours)])
    wait_for(lambda: len(theirs.messages) == 2, "the messages")
    full, empty = (each.properties for each in theirs.messages)
    assert (full.ContentType, full.CorrelationData, full.PayloadFormatIndicator, full.ResponseTopic,
            full.UserProperty) == ("text/plain", b"42", 1, "back", [("k", "1"), ("k", "2")])
    assert (empty.ContentType, empty.UserProperty) == ("", [("", "")])


def test_a_payload_over_16_mib_is_skipped_in_bounded_memory(mesh, spawn):
    ours = capture(spawn, start_broker(mesh), 2)

    def peak_kb():
        with open(f"/proc/{ours.child.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    before = peak_kb()
    subprocess.run(["mosquitto_pub", "-p", str(mesh.ports["a"]), "-t", "in", "-q", "1", "-s"],
                   input=b"x" * 60000000, check=True)
    ours.wait_for_log("60000000 bytes on in is too large")
    assert peak_kb() - before < 16000
    for payload in "ab":
        mesh.client("a").publish("in", payload)
    assert [each["payload"] for each in captured(ours)] == ["a", "b"]


def test_the_brokers_limits_are_obeyed_to_the_byte(mesh):
    url = start_broker(mesh, "max_packet_size 2000\nretain_available false\nmax_qos 1")
    theirs = mesh.client("a", "t")
    # The packet has 3 bytes of fixed header, 3 of topic, 2 of identifier and 1 for its properties.
    sizes, largest = range(1970, 2001), 2000 - 9
    records = [{"topic": "t", "payload": "x" * size, "qos": 2, "retain": True} for size in sizes]
    done = feed(url, records, expect=1)
    assert "its packet has 2001 bytes, and 2000 are allowed" in done.stderr
    theirs.expect("x" * largest)
    assert [len(each) for each in theirs.payloads()] == list(range(1970, largest + 1))


def test_a_broker_without_mqtt_5_is_used_with_311(spawn, tmp_path):
    port = free_port()
    Nats(spawn, tmp_path, 1, f"mqtt {{ listen: 127.0.0.1:{port} }}")
    url = f"mqtt://127.0.0.1:{port}"
    ours, theirs = capture(spawn, url, 50), Client(port, "out/#", version=mqtt.MQTTv311)
    for number in range(50):
        theirs.publish("in/a", str(number))
    records = captured(ours)
    assert [each["payload"] for each in records] == list(map(str, range(50)))
    properties = base64.b64encode(b"\x03\x01x").decode()
    feed(url, [{**each, "topic": "out/a", "properties_base64": properties} for each in records])
    theirs.expect("49")
    assert theirs.payloads() == list(map(str, range(50)))
    theirs.close()


def test_a_failure_of_tls_is_named(mesh, tmp_path):
    for name, authority, host in [("ca", None, ""), ("other-ca", None, ""), ("server", "ca", "localhost"),
                                  ("elsewhere", "ca", "other.example"), ("foreign", "other-ca", "localhost"),
                                  ("expired", "ca", "localhost")]:
        certify(tmp_path, name, authority, host)
    for command in ("req -new -key expired.key -subj /CN=localhost -out request",
                    "x509 -req -in request -CA ca.crt -CAkey ca.key -days -1 -out expired.crt"):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    listeners = {"certificate has expired; renew it": tls_listener(tmp_path, "expired"),
                 "hostname mismatch": tls_listener(tmp_path, "elsewhere"),
                 "local issuer certificate; set ca_file": tls_listener(tmp_path, "foreign"),
                 "certificate required; check tls_certificate": tls_listener(
                     tmp_path, settings="require_certificate true")}
    plain = start_broker(mesh, "".join(listener for _, listener in listeners.values()))
    urls = {cause: url for cause, (url, _) in listeners.items()} | {"has TLS": plain.replace("mqtt", "mqtts")}
    for cause, url in urls.items():
        assert cause in feed(url, [], "--ca-file", tmp_path / "ca.crt", expect=1).stderr


@pytest.mark.parametrize("handshake, cause", [(False, "no answer to the TLS handshake"),
                                              (True, "no answer to CONNECT")])
def test_a_silent_server_is_waited_for_without_spinning(spawn, tmp_path, handshake, cause):
    certify(tmp_path, "ca")
    certify(tmp_path, "server", "ca")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    with socket.create_server(("127.0.0.1", port := free_port())) as listener:
        listener.settimeout(PATIENCE)
        ours = spawn([BIN / "kbn-bench", "capture", "mqtt", f"mqtts://localhost:{port}",
                      "--ca-file", tmp_path / "ca.crt"])
        peer, began = listener.accept()[0], time.monotonic()
        with context.wrap_socket(peer, server_side=True) if handshake else peer:
            usage = os.wait4(ours.child.pid, 0)[2]
    assert cause in ours.log()
    assert usage.ru_utime + usage.ru_stime < (time.monotonic() - began) / 4
