"""What is delivered to, from and through each kind of broker. scripts/brokers runs this with all kinds.

The broker on trial is b's. The sites on either side of it have the system's Mosquitto.
"""
import pytest
from brokers import KINDS
from harness import wait_for
from losing import (DEFAULT_DEAD_AFTER, Flow, await_last, expect_all, keep_talking, noise, numbered,
                    publish_all, restart)
from packets import read_retained
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

COMPARISON_S = 5


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture
def mesh(sites, kind):
    mesh = sites("ab bc")
    mesh.extra = DEFAULT_DEAD_AFTER
    kind.start(mesh, "b")
    return mesh.start()


def test_order_and_qos(mesh, kind):
    for origin in "ab":
        for qos in range(kind.max_qos + 1 if origin == "b" else 3):
            topic = f"plant/{origin}/{qos}"
            at = {name: mesh.client(name, topic) for name in "abc"}
            publish_all(mesh.client(origin), topic, sent := numbered(200), qos)
            for name, client in at.items():
                expect_all(client, sent)
                assert {message.qos for message in client.messages} == {
                    min(qos, kind.max_qos) if name == "b" else qos}
                client.close()


def test_properties(mesh):
    properties = Properties(PacketTypes.PUBLISH)
    properties.PayloadFormatIndicator, properties.ContentType, properties.ResponseTopic = 1, "x/é", "reply/1"
    properties.CorrelationData, properties.MessageExpiryInterval = b"\0\xff", 3600
    properties.UserProperty = [("k", "1"), ("empty", ""), ("k", "0")]
    for origin in "ab":
        at = {name: mesh.client(name, f"plant/{origin}") for name in "abc"}
        at[origin].publish(f"plant/{origin}", "with", properties=properties)
        at[origin].publish(f"plant/{origin}", "without")
        for client in at.values():
            expect_all(client, ["with", "without"])
            first, second = (message.properties for message in client.messages)
            assert 3000 < first.MessageExpiryInterval <= 3600
            assert {**first.json(), "MessageExpiryInterval": 3600} == properties.json() and second.isEmpty()


def retained(mesh, name, keys):
    """Asks for each by name, since RabbitMQ replays nothing to a wildcard."""
    return {key: value.decode() for key in keys
            for value in read_retained(mesh.ports[name], f"plant/state/{key}").values() if value}


def await_everywhere(mesh, keys, expected):
    wait_for(lambda: all(retained(mesh, name, keys) == expected for name in mesh.names),
             f"{expected} everywhere")


def test_retained_values_and_deletions(mesh):
    at, keys = {name: mesh.client(name) for name in "ab"}, ["a", "b"]
    for authors, value in ("ab", "first"), ("ba", "second"), ("ab", ""), ("ab", "again"), ("ba", ""):
        for author, key in zip(authors, keys):
            at[author].publish(f"plant/state/{key}", value, retain=True)
        await_everywhere(mesh, keys, dict.fromkeys(keys, value) if value else {})


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_retained_values_stay_when_the_router_restarts(mesh, kill):
    for author in "ab":
        mesh.client(author).publish(f"plant/state/{author}", author, retain=True)
    await_everywhere(mesh, "ab", values := {"a": "a", "b": "b"})
    watcher = mesh.client("c", "plant/state/#")
    keep_talking(mesh, 1)
    restart(mesh, "b", kill)
    keep_talking(mesh, COMPARISON_S)
    assert [retained(mesh, name, "ab") for name in "abc"] == [values] * 3
    assert set(watcher.payloads()) == {"a", "b"}


def test_large_messages(mesh):
    for origin in "ab":
        at = {name: mesh.client(name, f"plant/{origin}") for name in "abc"}
        sent = [noise(size) for size in (65535, 65536, 1 << 20, 15000000, 1)]
        publish_all(at[origin], f"plant/{origin}", sent)
        for client in at.values():
            expect_all(client, sent)


def test_crashes_of_each_router(mesh, kind):
    """At QoS 2 nothing comes twice. A broker that has only QoS 1 may be given a message again."""
    flows = [Flow(mesh.client(origin), mesh.client(destination, f"plant/{origin}{destination}"),
                  per_second=50, qos=kind.max_qos if origin == "b" else 2,
                  topic=f"plant/{origin}{destination}")
             for origin, destination in ("ab", "ba", "ac")]
    for name in "abc":
        for flow in flows:
            flow.advances()
        restart(mesh, name, kill=True)
    for flow in flows:
        flow.advances()
        flow.finish(may_repeat=kind.max_qos < 2 and "b" in flow.topic)


@pytest.mark.parametrize("here, there", [("a", "b.example.org"), ("a.example.org", "b-1_x")])
def test_names_with_dots(sites, kind, here, there):
    mesh = sites([(here, there)])
    kind.start(mesh, here)
    mesh.launch()
    at = {name: mesh.client(name, "plant/#") for name in mesh.names}
    for name in mesh.names:
        mesh.routers[name].wait_for_log("subscribed to")
    for name, client in at.items():
        client.publish("plant/x", name)
        for subscriber in at.values():
            await_last(subscriber, name)
