"""Routers between real brokers: what arrives, and what survives."""
import base64
import json
import re
import signal
import subprocess

import paho.mqtt.client as mqtt
import pytest
from harness import run, wait_for
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from routers import Stream

QUICK = "[router]\ndead_after = 1s\n"


def without_repeats(numbers):
    return list(dict.fromkeys(numbers))


def test_each_site_of_a_triangle_gets_one_intact_copy_of_what_it_asks_for(sites):
    mesh = sites("ab bc ac")
    mesh.topics = {"a": "#", "b": "plant/+/temp, plant/1/#", "c": "plant/#, kbn/#"}
    mesh.start()
    at = {name: mesh.client(name, "plant/#", "other/#", "kbn/mine") for name in "abc"}
    old = mesh.client("c", "plant/#", version=mqtt.MQTTv311)
    properties = Properties(PacketTypes.PUBLISH)
    properties.PayloadFormatIndicator, properties.ContentType, properties.ResponseTopic = 0, "x/é", "reply/1"
    properties.CorrelationData, properties.MessageExpiryInterval = b"\0\xff", 3600
    properties.UserProperty = [("k", "1"), ("", ""), ("k", "0")]
    payloads = [bytes(range(256)) * 2000, b"", b"same", b"same", b"same", b"\0"]
    for number, payload in enumerate(payloads):
        at["a"].publish("plant/1/temp", payload, number % 3, retain=number > 1, properties=properties)
        # MQTT keeps the order only within a QoS, so the next message could overtake this one at any client.
        wait_for(lambda: all(len(client.messages) > number for client in (*at.values(), old)), "its copies")
    for topic in "other/1", "kbn/mine", "plant/2/flow", "plant/1/end":
        at["a"].publish(topic, "x")
    wait_for(lambda: all(client.messages and client.messages[-1].topic == "plant/1/end"
                         for client in (*at.values(), old)), "the last message")

    for name, rest in ("b", ["plant/1/end"]), ("c", ["plant/2/flow", "plant/1/end"]):
        got = at[name].messages
        assert [message.topic for message in got] == ["plant/1/temp"] * 6 + rest
        assert [(m.payload, m.qos, m.retain) for m in got[:6]] == [(p, n % 3, n > 1)
                                                                   for n, p in enumerate(payloads)]
        for message in got[:6]:
            assert 3500 < message.properties.MessageExpiryInterval <= 3600
            assert {**message.properties.json(), "MessageExpiryInterval": 3600} == properties.json()
        assert got[-1].properties.isEmpty()
    assert len(at["a"].messages) == 10 and len(old.messages) == 8


def test_a_link_that_falls_silent_one_way_is_left_and_nothing_is_lost_or_repeated(sites):
    mesh = sites("ab bc ac")
    mesh.extra = QUICK
    wires = mesh.wire("a", "b"), mesh.wire("b", "a")
    mesh.wire("a", "c").delay_s = 0.1  # so that a slow first heartbeat does not make the detour look better
    mesh.start()
    subscriber, events = mesh.client("b", "plant/#"), mesh.client("a", "kbn/events/reroute")
    streams = [Stream(mesh.client("a"), f"plant/{qos}", qos) for qos in (1, 2)]
    streams[0].reaches(subscriber)
    for wire in wires:
        wire.silent = True
    streams[0].reaches(subscriber)
    wait_for(lambda: any(change["to"] == "b" and change["next"] == "c" for event in events.payloads()
                         for change in json.loads(event)["changes"]), "a reroute event")
    for stream in streams:
        got, sent = stream.finish(subscriber)
        assert got == sent


def test_any_router_can_be_stalled_and_killed(sites):
    mesh = sites("ab bc")
    mesh.extra = QUICK
    mesh.start()
    subscriber = mesh.client("c", "plant/#")
    stream = Stream(mesh.client("a"), "plant/x")
    stream.reaches(subscriber)
    mesh.brokers["b"].child.send_signal(signal.SIGSTOP)
    mesh.routers["a"].wait_for_log("a -> b is down")
    mesh.routers["a"].kill()
    mesh.brokers["b"].child.send_signal(signal.SIGCONT)
    for name in "abc":
        mesh.routers[name].kill()
        mesh.start_router(name)
        stream.reaches(subscriber)
    got, sent = stream.finish(subscriber)
    assert without_repeats(got) == sent


def test_crashes_amid_qos_2_deliveries_do_not_use_up_the_brokers_window(sites):
    mesh = sites("ab").start()
    subscriber, publisher = mesh.client("b", "plant/#"), mesh.client("a")
    mesh.routers["b"].kill()
    for number in range(900):
        publisher.paho.publish("plant/x", str(number), 2)
    publisher.publish("kbn/fence", "", 2)
    for life in 160, 80, 40, 10:
        enough = len(subscriber.messages) + life
        mesh.start_router("b")
        wait_for(lambda: len(subscriber.messages) >= enough or "899" in subscriber.payloads(), "deliveries")
        mesh.routers["b"].kill()
    mesh.start_router("b")
    publisher.publish("plant/x", "900", 2)
    subscriber.expect("900")
    assert without_repeats(subscriber.payloads()) == [str(number) for number in range(901)]


@pytest.mark.parametrize("qos", [1, 2])
def test_a_clean_restart_repeats_nothing(sites, qos):
    mesh = sites("ab").start()
    subscriber = mesh.client("b", "plant/#")
    stream = Stream(mesh.client("a"), "plant/x", qos)
    for name in "ab":
        stream.reaches(subscriber)
        assert mesh.routers[name].stop() == 0
        mesh.start_router(name)
    got, sent = stream.finish(subscriber)
    assert got == sent


def test_a_message_is_acknowledged_only_once_it_is_in_the_log(sites):
    mesh = sites("ab").start()
    subscriber, publisher = mesh.client("b", "plant/#"), mesh.client("a")
    run_limited = ["prlimit", "--pid", str(mesh.routers["a"].child.pid), "--fsize=20000"]
    subprocess.run(run_limited, check=True)
    publisher.publish("plant/x", "x" * 50000)
    mesh.routers["a"].wait_for_log("cannot write to .*/a/log: File too large")
    mesh.routers["a"].kill()
    mesh.start_router("a")
    subscriber.expect("x" * 50000)


def test_retained_values_converge_after_a_partition_and_after_a_broker_forgets(sites):
    mesh = sites("ab")
    mesh.extra = QUICK
    wires = mesh.wire("a", "b"), mesh.wire("b", "a")
    mesh.start_broker("a")
    a = mesh.client("a")
    for topic in "found", "gone", "both":
        a.publish(f"plant/{topic}", "old", retain=True)
    mesh.start()
    wait_for(lambda: len(mesh.retained("b")) == 3, "the values that were there first")
    for wire in wires:
        wire.silent = True
    a.publish("plant/both", "a's", retain=True)
    b, watcher = mesh.client("b"), mesh.client("b", "plant/#")
    b.publish("plant/gone", "", retain=True)
    b.publish("plant/both", "b's", retain=True)
    for wire in wires:
        wire.silent = False
    wait_for(lambda: set(values := mesh.retained("a")) == {"plant/found", "plant/both"}
             and values["plant/both"] != "old" and values == mesh.retained("b"), "the sites to agree")
    # The router is shown QoS 2 only at its release, and so after the value that has replaced it.
    mesh.routers["a"].child.send_signal(signal.SIGSTOP)
    a.publish("plant/both", "first", 2, retain=True)
    a.publish("plant/both", "second", 1, retain=True)
    mesh.routers["a"].child.send_signal(signal.SIGCONT)
    watcher.expect("first")
    wait_for(lambda: mesh.retained("b")["plant/both"] == "second", "the later value")
    agreed = mesh.retained("a")
    watcher.close()
    b.close()
    mesh.brokers["b"].kill()
    mesh.start_broker("b")
    wait_for(lambda: mesh.retained("b") == agreed, "the values to be restored")


def test_retained_values_that_change_at_qos_0_while_the_router_is_away_are_found(sites):
    mesh = sites("ab").start()
    a = mesh.client("a")
    for topic in "same", "changed", "gone":
        a.publish(f"plant/{topic}", "old", 0, retain=True)
    wait_for(lambda: len(mesh.retained("b")) == 3, "the first values")
    live = mesh.client("b", "plant/same")
    mesh.routers["a"].stop()
    for topic, value in ("changed", "new"), ("gone", ""), ("added", "new"):
        a.publish(f"plant/{topic}", value, 0, retain=True)
    mesh.start_router("a")
    wait_for(lambda: mesh.retained("b") == {"plant/same": "old", "plant/changed": "new",
                                            "plant/added": "new"},
             "the changes")
    assert live.payloads() == ["old"]


def test_empty_properties_and_a_burst_get_through(sites):
    mesh = sites("ab")
    mesh.start_broker("b", "allow_anonymous true\nmax_queued_messages 0")
    mesh.start()
    subscriber, publisher = mesh.client("b", "plant/#"), mesh.client("a")
    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType, properties.CorrelationData = "", b""
    mesh.routers["a"].child.send_signal(signal.SIGSTOP)
    for number in range(2000):
        publisher.paho.publish("plant/x", str(number), 1)
    publisher.publish("plant/x", "end", properties=properties)
    mesh.routers["a"].child.send_signal(signal.SIGCONT)
    subscriber.expect("end")
    assert len(subscriber.messages) == 2001


def test_a_peer_and_a_topic_are_added_under_load(sites):
    mesh = sites("ab")
    mesh.topics["b"] = "plant/x"
    wire = mesh.wire("a", "b")
    mesh.start()
    subscriber = mesh.client("b", "plant/#")
    stream = Stream(mesh.client("a"), "plant/x")
    stream.reaches(subscriber)
    mesh.links.append("ac")
    mesh.topics["b"] = "plant/#"
    mesh.write_mesh()
    for name in "ab":
        mesh.routers[name].reload()
    mesh.start_router("c").wait_for_log("own broker: .*refused")
    mesh.routers["a"].wait_for_log("a -> c: .*refused")
    mesh.start_broker("c")
    stream.reaches(mesh.client("c", "plant/#"))
    mesh.mesh_path.write_text("[nonsense]")
    mesh.routers["a"].reload()
    mesh.routers["a"].wait_for_log("reload refused")
    mesh.client("a").publish("plant/new", "new")
    subscriber.expect("new")
    got, sent = stream.finish(subscriber)
    assert got == sent and wire.connections == 1


@pytest.mark.parametrize("limit", ["max_packet_size 3000", "message_size_limit 3000"])
def test_what_a_broker_refuses_is_set_aside_and_the_rest_flows(sites, tmp_path, limit):
    mesh = sites("ab")
    (tmp_path / "acl").write_text("topic readwrite plant/open/#\ntopic readwrite kbn/#\n")
    mesh.start_broker("b", f"allow_anonymous true\n{limit}\nacl_file {tmp_path}/acl")
    mesh.start()
    subscriber, publisher = mesh.client("b", "plant/#"), mesh.client("a")
    for topic, payload, qos in [("open/1", "first", 1), ("open/large", "x" * 200000, 1), ("closed", "no", 1),
                                ("closed", "no", 2), ("open/2", "last", 2)]:
        publisher.publish(f"plant/{topic}", payload, qos)
    subscriber.expect("last")
    assert subscriber.payloads() == ["first", "last"]
    aside = [json.loads(line) for line in (tmp_path / "b/set-aside.jsonl").read_text().splitlines()]
    assert [(each["topic"], len(base64.b64decode(each["payload"]))) for each in aside] == [
        ("plant/open/large", 200000), ("plant/closed", 2), ("plant/closed", 2)]
    mesh.routers["b"].wait_for_log("was set aside")


@pytest.mark.parametrize("direction", ["both", "in"])
def test_a_leftover_bridge_is_reported_and_makes_no_storm(sites, direction):
    mesh = sites("ab bc ac")
    mesh.start_broker("b")
    mesh.start_broker("a", f"allow_anonymous true\nconnection old\naddress 127.0.0.1:{mesh.ports['b']}\n"
                           f"topic plant/# {direction} 1")
    mesh.client("a", "$SYS/broker/connection/#").expect("1")
    mesh.start()
    at = {name: mesh.client(name, "plant/#") for name in "abc"}
    at["a"].publish("plant/x", "once")
    wait_for(lambda: any("go in a circle" in router.log() for router in mesh.routers.values()), "a report")
    # Each of these takes longer than a turn of the circle would.
    for turn in range(10):
        at["ab"[turn % 2]].publish("plant/turn", str(turn))
        at["c"].expect(str(turn))
    assert all(1 <= len(client.payloads("plant/x")) <= 8 for client in at.values())


def test_watching_only_says_what_it_would_do(sites):
    mesh = sites("ab bc").start(lambda name: ["--watch-only"])
    subscriber, publisher = mesh.client("c", "plant/#"), mesh.client("a")
    wait_for(lambda: publisher.publish("plant/x", "x")
             or re.search("would have sent .* for c over the link to b", mesh.routers["a"].log()), "its word")
    assert not subscriber.messages


def test_bad_settings_and_folders_are_refused(sites, tmp_path):
    mesh = sites("ab").start()
    options = ["--config", mesh.mesh_path, "--data", tmp_path / "a"]
    assert "another process" in run("kbn-router", *options, "--broker", "a", expect=1).stderr
    mesh.routers["a"].stop()
    assert 'belongs to the router of "a"' in run("kbn-router", *options, "--broker", "b", expect=1).stderr
    mesh.mesh_path.write_text("[broker a]\nhost = h\n[router]\npassword = x\n")
    problems = run("kbn-router", *options, "--broker", "a", "--check", expect=2).stderr
    assert "has no MQTT url" in problems and "--local" in problems
