"""Brokers with limits, quotas and habits of their own, and what waits in their queues."""
import signal
import subprocess
import time

import pytest
from harness import PATIENCE, wait_for
from losing import (DEFAULT_DEAD_AFTER, Flow, assert_same, await_alert, await_count, await_last, expect_all,
                    fill_log, keep_talking, numbered, publish_all, restart, set_aside, slow)
from packets import EndsSession, EnforcesQuota, Quota, put_proxy_before
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties


@pytest.mark.parametrize("qos, content_type", [(1, None), (0, None), (2, "text"), slow(1, "text")])
def test_messages_around_the_largest_packet_arrive_or_are_set_aside(watched_sites, qos, content_type):
    mesh = watched_sites("ab bc")
    mesh.start_broker("b", "allow_anonymous true\nmax_packet_size 2000")
    mesh.start()
    near, far = mesh.client("b", "plant/#"), mesh.client("c", "plant/#")
    properties = Properties(PacketTypes.PUBLISH)
    if content_type:
        properties.ContentType = content_type
    sent = ["x" * size for size in range(1970, 2001)] + ["end"]
    publish_all(mesh.client("a"), "plant/x", sent, qos, properties=properties)
    header = 3 + 2 + len("plant/x") + (2 if qos else 0) + len(properties.pack())
    expect_all(near, [each for each in sent if header + len(each) <= 2000])
    assert_same(set_aside(mesh, "b"), [each for each in sent if header + len(each) > 2000])
    expect_all(far, sent)
    await_alert(mesh, "b", "aside")


@pytest.mark.parametrize("qos, count", [(1, 600), (2, 250)])
def test_a_broker_that_answers_quota_exceeded_gets_all_in_the_end(sites, qos, count):
    mesh, quota = sites("ab"), Quota(per_second=100)
    put_proxy_before(mesh, "b", lambda: EnforcesQuota(quota))
    mesh.start()
    assert mesh.routers["b"].stop() == 0
    subscriber = mesh.client("b", "plant/#")
    fill_log(mesh, "a", sent := numbered(count), qos=qos)
    mesh.start_router("b")
    await_count(lambda: len(subscriber.messages) + len(set_aside(mesh, "b")), count, "the backlog")
    # The broker may take a message that was sent before its refusal of an earlier one was known.
    assert_same(sorted(subscriber.payloads()), sent)
    if not quota.refusals:
        pytest.skip("this machine is too busy to reach the quota")


@pytest.mark.parametrize("links, origin, destination, together", [
    ("ab", "a", "b", False), slow("ab bc", "c", "a", False), slow("ab", "a", "b", True)])
def test_qos_2_is_exactly_once_through_crashes_of_each_router(sites, links, origin, destination, together):
    mesh = sites(links)
    mesh.extra = DEFAULT_DEAD_AFTER
    mesh.start()
    flow = Flow(mesh.client(origin), mesh.client(destination, "plant/x"), per_second=600, qos=2)
    for turn in range(5):
        for victims in [mesh.names] if together else mesh.names:
            flow.advances(20 + 37 * turn)
            for name in victims:
                mesh.routers[name].kill()
            for name in victims:
                mesh.start_router(name)
    flow.advances()
    flow.finish()


@pytest.mark.parametrize("site", "ab")
def test_qos_2_is_exactly_once_though_the_connection_to_the_own_broker_breaks(sites, site):
    mesh, lives = sites("ab"), [*range(40, 48), 300]
    put_proxy_before(mesh, site, lambda: EndsSession(lives))
    mesh.start()
    flow = Flow(mesh.client("a"), mesh.client("b", "plant/x"), per_second=100, qos=2)
    wait_for(lambda: not lives, "all connections to break")
    flow.advances(50)
    flow.finish()


@pytest.mark.parametrize("origins, retain", [("a", False), ("b", True), ("ab", False)])
def test_a_bridge_for_other_topics_does_not_make_equal_payloads_a_loop(sites, origins, retain):
    mesh = sites("ab")
    mesh.topics = dict.fromkeys("ab", "data/#")
    mesh.start_broker("b")
    mesh.start_broker("a", f"allow_anonymous true\nconnection old\naddress 127.0.0.1:{mesh.ports['b']}\n"
                           "topic legacy/# both 1")
    mesh.client("a", "$SYS/broker/connection/#").expect("1")
    mesh.start()
    at = {name: mesh.client(name, "data/#") for name in "ab"}
    for _ in range(10):
        for origin in origins:
            at[origin].publish("data/pulse", "1", retain=retain)
        time.sleep(0.05)  # With the wait for each acknowledgement, they are about 100 ms apart.
    for origin in origins:
        at[origin].publish("data/end", origin)
    for client in at.values():
        wait_for(lambda: len(client.payloads("data/end")) == len(origins), "the last messages")
        assert len(client.payloads("data/pulse")) == 10 * len(origins)


@pytest.mark.parametrize("topics", [{"b": "data/#, +/status"}, {"b": "data/#", "c": "+/status"},
                                    slow({"b": "data/+, +/status, +/+/deep"})],
                         ids=["one site", "two sites", "three filters"])
def test_filters_that_overlap_take_nothing_else_and_nothing_twice(sites, topics):
    mesh = sites("ab ac")
    mesh.topics = {"a": "data/#", "c": "data/#", **topics}
    mesh.start()
    subscribers, publisher = [mesh.client(name, "data/#", "video/#") for name in "bc"], mesh.client("a")
    assert mesh.routers["a"].stop() == 0
    publish_all(publisher, "video/frames", numbered(1200))
    publisher.publish("data/status", "waited")
    mesh.start_router("a")
    publisher.publish("data/status", "back")
    await_last(subscribers[0], "back")
    # A client may repeat itself, and that is not a second copy.
    for qos in 0, 1, 2:
        publish_all(publisher, "data/status", ["same", "same", f"end {qos}"], qos)
        await_last(subscribers[0], f"end {qos}")
    for subscriber in subscribers:
        expect_all(subscriber, ["waited", "back", *(each for qos in range(3)
                                                    for each in ("same", "same", f"end {qos}"))])


@pytest.mark.parametrize("qos", [1, slow(2)])
def test_reloads_that_change_overlapping_topics_lose_and_repeat_nothing(sites, qos):
    mesh = sites("ab").start()
    flow = Flow(mesh.client("a"), mesh.client("b", "plant/x"), per_second=500, qos=qos)
    for topics in ["plant/x", "+/x, plant/#", "#", "plant/+", "+/x", "plant/#, +/+"] * 2:
        mesh.topics["b"] = topics
        mesh.write_mesh()
        for name in "ab":
            mesh.routers[name].reload()
        flow.advances(100)
    flow.finish()


@pytest.mark.parametrize("qos, count, size, stalled", [
    (1, 5000, 4000, True), slow(1, 20000, 4000, False), slow(2, 5000, 4000, True), slow(1, 50000, 100, False),
    slow(1, 2000, 50000, True)])
def test_a_burst_from_mosquitto_pub_arrives_whole_and_in_order(sites, qos, count, size, stalled):
    """Mosquitto drops packets for a client that 1,000 wait for. A stall makes sure of that."""
    mesh, sent = sites("ab"), numbered(count, size=size)
    # The origin's broker is on trial here, and not whether this test's subscriber keeps up.
    mesh.start_broker("b", "allow_anonymous true\nmax_queued_messages 0")
    mesh.start()
    subscriber = mesh.client("b", "plant/#")
    if stalled:
        mesh.routers["a"].child.send_signal(signal.SIGSTOP)
    subprocess.run(["mosquitto_pub", "-h", "127.0.0.1", "-p", str(mesh.ports["a"]), "-t", "plant/x", "-l",
                    "-q", str(qos)], input="\n".join(sent) + "\n", text=True, check=True,
                   timeout=5 * PATIENCE)
    mesh.routers["a"].child.send_signal(signal.SIGCONT)
    await_count(lambda: len(subscriber.messages), count, "the burst")
    assert_same(subscriber.payloads(), sent)


def test_what_the_broker_drops_while_the_router_is_away_raises_an_alert(watched_sites):
    mesh = watched_sites("ab").start()
    subscriber, sent = mesh.client("b", "plant/#"), numbered(1500)
    assert mesh.routers["a"].stop() == 0
    publish_all(mesh.client("a"), "plant/x", sent)
    mesh.start_router("a")
    await_alert(mesh, "a", "max_queued_messages")
    assert_same(await_last(subscriber, sent[899])[:900], sent[:900])


def test_a_broker_that_has_lost_the_session_raises_an_alert(watched_sites):
    mesh = watched_sites("ab").start()
    keep_talking(mesh, 0)
    assert mesh.routers["a"].stop() == 0
    mesh.brokers["a"].stop()
    mesh.start_broker("a")
    mesh.start_router("a")
    await_alert(mesh, "a", "session")


def catch_up(mesh, away, count):
    """Starts that router, and checks that b's broker gets the backlog at the default catch_up_rate.
    Whether a subscriber can keep up with that depends on the machine."""
    counter = mesh.spawn(["stdbuf", "-oL", "mosquitto_sub", "-d", "-h", "127.0.0.1", "-p", mesh.ports["b"],
                          "-t", "plant/#", "-C", count])
    wait_for(lambda: "SUBACK" in counter.output(), "the counter's subscription")
    began = time.monotonic()
    mesh.start_router(away)
    await_count(lambda: counter.output().count("received PUBLISH"), count, "the backlog")
    assert time.monotonic() - began >= (count - 1000) / 1000, "the backlog came faster than catch_up_rate"
    if "being dropped" in mesh.brokers["b"].log():
        pytest.skip("this machine is too busy for a subscriber to take 1,000 messages a second")


@pytest.mark.parametrize("links, away, origins, qos", [
    ("ab", "b", "a", 1), slow("ac cb", "c", "a", 1), slow("ab cb", "b", "ac", 1), slow("ab", "b", "a", 2)])
def test_a_backlog_does_not_swamp_a_subscriber(sites, links, away, origins, qos):
    mesh = sites(links).start()
    assert mesh.routers[away].stop() == 0
    subscriber = mesh.client("b", "plant/#")
    sent = {origin: numbered(6000 // len(origins), origin) for origin in origins}
    for origin in origins:
        fill_log(mesh, origin, sent[origin], f"plant/{origin}", qos)
    catch_up(mesh, away, 6000)
    await_count(lambda: len(subscriber.messages), 6000, "the backlog")
    for origin in origins:
        assert_same(subscriber.payloads(f"plant/{origin}"), sent[origin])


def test_a_backlog_of_a_short_outage_does_not_swamp_a_subscriber(sites):
    mesh = sites("ab").start()
    assert mesh.routers["b"].stop() == 0
    subscriber = mesh.client("b", "plant/#")
    fill_log(mesh, "a", sent := numbered(2500))
    catch_up(mesh, "b", len(sent))
    expect_all(subscriber, sent)


def catching_up_at(sites, rate):
    mesh = sites("ab")
    mesh.extra = f"[router]\ndead_after = 5s\ncatch_up_rate = {rate}\n"
    return mesh.start()


def age_backlog(mesh):
    """Returns once a has given b up, so that what waits for b cannot pass for live."""
    mesh.routers["a"].wait_for_log("a -> b is down")


def test_a_backlog_is_given_to_the_broker_no_faster_than_catch_up_rate(sites):
    mesh = catching_up_at(sites, 50)
    assert mesh.routers["b"].stop() == 0
    subscriber = mesh.client("b", "plant/#")
    fill_log(mesh, "a", sent := numbered(200))
    age_backlog(mesh)
    began = time.monotonic()
    mesh.start_router("b")
    expect_all(subscriber, sent)
    # A slower machine only makes this truer. The first second's share may come at once.
    assert time.monotonic() - began >= (200 - 50) / 50


def test_live_messages_are_not_held_to_catch_up_rate(sites):
    mesh = catching_up_at(sites, 10)
    subscriber, publisher, sent = mesh.client("b", "plant/#"), mesh.client("a"), numbered(3000)
    began = time.monotonic()
    for start in range(0, len(sent), 100):
        publish_all(publisher, "plant/x", sent[start:start + 100])
        await_last(subscriber, sent[start + 99])
        assert time.monotonic() - began < PATIENCE, "at catch_up_rate they would take five minutes"
    assert_same(subscriber.payloads(), sent)


def test_a_backlog_ends_although_live_messages_come_faster_than_catch_up_rate(sites):
    mesh = catching_up_at(sites, 50)
    assert mesh.routers["b"].stop() == 0
    subscriber = mesh.client("b", "plant/#")
    flow = Flow(mesh.client("a"), subscriber, per_second=70)
    age_backlog(mesh)
    mesh.start_router("b")
    wait_for(lambda: len(flow.sent) - len(subscriber.messages) < 20, "the backlog to end")
    flow.finish()


@pytest.mark.parametrize("max_qos", [0, 1])
def test_a_broker_with_a_lower_qos_gets_every_message_at_that_qos(sites, max_qos):
    mesh = sites("ab")
    mesh.start_broker("b", f"allow_anonymous true\nmax_qos {max_qos}")
    mesh.start()
    subscriber, sent = mesh.client("b", "plant/#"), numbered(100)
    publish_all(mesh.client("a"), "plant/x", sent[:50], 2)
    await_last(subscriber, sent[49])
    restart(mesh, "b")
    publish_all(mesh.client("a"), "plant/x", sent[50:], 2)
    expect_all(subscriber, sent)
    assert {message.qos for message in subscriber.messages} == {max_qos}
