"""A router beside a broker of MQTT 3.1.1: nats-server's MQTT port, or Mosquitto behind a proxy.

The old broker is always b's. Without No Local, "down/#" goes to b and "up/#" comes from it.
"""
import contextlib
import json
import signal

import pytest
from brokers import NatsMqttPort
from harness import wait_for
from losing import (Flow, await_last, expect_all, noise, numbered, publish_all, restart, set_aside,
                    without_repeats)
from packets import (CONNECT, MQTT_311, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, WRONG_VERSION, WRONG_VERSION_5,
                     LastWords, Only311, Script, put_proxy_before, split_string, string)
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

IN_311 = "in MQTT 3.1.1"


def flow(name, origin, to, topics, more=""):
    return f"[flow {name}]\nfrom = {origin}\nto = {to}\ntopics = {topics}\n{more}\n"


def one_way(mesh, old="b", other="a", up="up/#"):
    mesh.topics = dict.fromkeys(mesh.names, "")
    mesh.extra = ("[router]\ndead_after = 5s\ntransit = all\n" + flow("down", other, old, "down/#")
                  + flow("up", old, other, up))
    return mesh


def without_no_local():
    return Only311(levels=[MQTT_311])


def put_old_broker(mesh, kind):
    if kind == "nats":
        NatsMqttPort().start(mesh, "b")
    else:
        put_proxy_before(mesh, "b", {"plain": without_no_local, "bridge": Only311}[kind])
    return mesh


def retained(mesh, name, topic_filter):
    client = mesh.client(name, topic_filter, "kbn/fence")
    client.publish("kbn/fence", "end")
    client.expect("end", "kbn/fence")
    client.close()
    return {each.topic: each.payload.decode() for each in client.messages if each.retain and each.payload}


def await_retained(mesh, name, topic_filter, values):
    wait_for(lambda: retained(mesh, name, topic_filter) == values, f"{values} at {name}")


def reload(mesh, *names):
    mesh.write_mesh()
    for name in names:
        mesh.routers[name].child.send_signal(signal.SIGHUP)


def exchange(mesh, word, down="down/x", up="up/x"):
    """A message each way. Whatever had gone round would have come before them."""
    for origin, destination, topic in ("a", "b", down), ("b", "a", up):
        subscriber = mesh.client(destination, topic)
        mesh.client(origin).publish(topic, f"{word} from {origin}")
        subscriber.expect(f"{word} from {origin}")


def drop_connections(proxy):
    for connection in list(proxy.scripts):
        try:
            connection.shutdown(2)
        except OSError:
            pass


@pytest.mark.parametrize("kind", ["nats", "plain"])
def test_messages_and_retained_values_go_to_from_and_through_an_old_broker(sites, kind):
    mesh = put_old_broker(one_way(sites("ab bc"), up="up/+/x, up/1/#, up/state/#"), kind)
    mesh.extra += flow("through", "a", "c", "far/#")
    if kind == "plain":
        mesh.start_broker("b")
    mesh.client("b").publish("up/state/early", "before the router", retain=True)
    mesh.start()
    assert IN_311 in mesh.routers["b"].log() and IN_311 in mesh.routers["a"].log()
    for origin, destination, topic in ("a", "b", "down/x"), ("b", "a", "up/1/x"), ("a", "c", "far/x"):
        for qos in range(2 if (origin, kind) == ("b", "nats") else 3):
            subscriber = mesh.client(destination, topic)
            publish_all(mesh.client(origin), topic, sent := numbered(100, f"{qos}"), qos)
            expect_all(subscriber, sent)
            most = 1 if (destination, kind) == ("b", "nats") else 2
            assert {message.qos for message in subscriber.messages} == {min(qos, most)}
            subscriber.close()
    at = {name: mesh.client(name) for name in "ab"}
    for qos, value in enumerate(["first", ""]):
        at["a"].publish("down/state/x", value, qos, retain=True)
        at["b"].publish("up/state/x", value, qos, retain=True)
        await_retained(mesh, "b", "down/state/#", {"down/state/x": value} if value else {})
        await_retained(mesh, "a", "up/state/#",
                       {"up/state/early": "before the router", **({"up/state/x": value} if value else {})})
    watcher = mesh.client("a", "up/#")
    restart(mesh, "b").wait_for_log("subscribed to")
    exchange(mesh, "later", up="up/1/x")
    assert await_last(watcher, "later from b") == ["before the router", "later from b"]


def test_with_the_bridge_bit_one_topic_goes_both_ways_and_keeps_its_properties_elsewhere(sites):
    mesh = put_old_broker(sites("ab"), "bridge").start()
    at = {name: mesh.client(name, "plant/#") for name in "ab"}
    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType = "text/plain"
    at["a"].publish("plant/a", "of a", retain=True, properties=properties)
    at["b"].expect("of a")
    properties.MessageExpiryInterval = 4
    at["a"].publish("plant/brief", "brief", retain=True, properties=properties)
    at["b"].publish("plant/b", "of b", 2, retain=True)
    await_retained(mesh, "a", "plant/b", {"plant/b": "of b"})
    await_retained(mesh, "b", "plant/#", {"plant/a": "of a", "plant/b": "of b"})
    restart(mesh, "b").wait_for_log("subscribed to")
    exchange(mesh, "later", "plant/x", "plant/x")
    assert sorted(await_last(at["a"], "later from b")) == [
        "brief", "later from a", "later from b", "of a", "of b"]
    late = mesh.client("a", "plant/a")
    late.expect("of a")
    assert late.messages[0].properties.ContentType == "text/plain"


@pytest.mark.parametrize("kind", ["nats", "plain"])
def test_flows_that_would_loop_are_refused_at_the_start_and_at_a_reload(sites, kind):
    mesh = put_old_broker(sites("ab"), kind).launch()
    assert mesh.routers["b"].child.wait(60) == 2
    for words in "MQTT 3.1.1", "plant/… would loop at b", '"topics of b"', '"topics of a"', "add_prefix":
        assert words in mesh.routers["b"].log()
    assert "deliveries wait" not in mesh.routers["b"].log()
    mesh.topics = dict.fromkeys("ab", "")
    start = "[router]\ndead_after = 5s\ntransit = all\n"
    start += flow("up", "b", "a", "plant/#", "except = plant/a/#")
    mesh.extra = start + flow("down", "a", "b", "plant/#", "strip_prefix = plant/\nadd_prefix = plant/a/")
    reload(mesh, "a")
    mesh.routers["a"].wait_for_log("reloaded")
    mesh.start_router("b")
    mesh.start()
    at = {name: mesh.client(name, "plant/#") for name in "ab"}
    mesh.extra = start + flow("down", "a", "b", "plant/#")
    reload(mesh, "b")
    mesh.routers["b"].wait_for_log("reload refused")
    assert "would loop at b" in mesh.routers["b"].log()
    at["a"].publish("plant/x", "down")
    at["b"].expect("down", "plant/a/x")
    at["b"].publish("plant/y", "up")
    assert await_last(at["a"], "up") == ["down", "up"]


def test_nats_server_sets_aside_topics_that_it_would_hang_up_over(sites):
    here, there = "b.example.org", "a.example.org"
    mesh = one_way(sites([(there, here)]), here, there)
    NatsMqttPort().start(mesh, here)
    mesh.start()
    subscriber, publisher = mesh.client(here, "down/#"), mesh.client(there)
    for qos in range(3):
        for topic in "down/a.b", "down/a b", "down/good":
            publisher.publish(topic, f"{topic} {qos}", qos, retain=qos == 1)
        subscriber.expect(f"down/good {qos}")
    assert subscriber.payloads() == [f"down/good {qos}" for qos in range(3)]
    wait_for(lambda: len(set_aside(mesh, here)) == 6, "the dead letters")
    assert 'allows no \\".\\" in a topic' in (mesh.data(here) / "set-aside.jsonl").read_text()
    wait_for(lambda: retained(mesh, here, "kbn/sites/+"), "the state of the other site")
    assert "not supported for MQTT topics" not in "".join(
        line for line in mesh.brokers[here].log().splitlines() if "invalid topic" not in line)


class HangsUp(Only311):
    def to_broker(self, packet):
        if packet.kind == PUBLISH and split_string(packet.body)[0].startswith(b"down/forbidden"):
            return LastWords(b"")
        return super().to_broker(packet)


@pytest.mark.parametrize("qos", [0, 1])
def test_a_message_that_the_broker_hangs_up_over_is_set_aside_and_the_rest_flows(sites, qos):
    mesh = one_way(sites("ab"))
    put_proxy_before(mesh, "b", HangsUp)
    mesh.start()
    subscriber, publisher = mesh.client("b", "down/#"), mesh.client("a")
    for payload in (sent := numbered(100)):
        publisher.paho.publish("down/forbidden", "bad", qos)
        publisher.paho.publish("down/x", payload, qos)
    expect_all(subscriber, sent, may_repeat=True)
    wait_for(lambda: set_aside(mesh, "b") == ["bad"] * 100, "the dead letters")


class Changing(Script):
    """The broker's behaviour is the first of `state`, which a test replaces."""

    def __init__(self, state):
        self.script = state[0]()

    def to_broker(self, packet):
        return self.script.to_broker(packet)


@pytest.mark.parametrize("answer, levels", [(WRONG_VERSION, [4, 0x84]), (WRONG_VERSION_5, [4]), (b"", [4])],
                         ids=["0x01", "0x84", "closes"])
def test_the_version_is_found_and_an_upgrade_is_followed(sites, answer, levels):
    mesh, state = one_way(sites("ab")), [lambda: Only311(answer, levels)]
    proxy = put_proxy_before(mesh, "b", lambda: Changing(state))
    mesh.start()
    exchange(mesh, "old")
    state[0] = Script
    drop_connections(proxy)
    wait_for(lambda: mesh.routers["b"].log().count("subscribed to") > 1, "the new subscriptions")
    mesh.extra += flow("both", "all", "all", "down/#, up/#")
    reload(mesh, "a", "b")
    for name in "ab":
        mesh.routers[name].wait_for_log("reloaded")
    at = {name: mesh.client(name, "up/#") for name in "ab"}
    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType = "text/plain"
    at["a"].publish("up/x", "new", properties=properties)
    at["b"].expect("new")
    assert at["b"].messages[0].properties.ContentType == "text/plain"
    at["b"].publish("up/x", "end")
    assert await_last(at["a"], "end") == ["new", "end"]


def test_a_broker_that_turns_old_gets_no_deliveries_that_would_loop_and_they_wait(sites):
    mesh, state = sites("ab"), [Script]
    proxy = put_proxy_before(mesh, "b", lambda: Changing(state))
    mesh.start()
    at = {name: mesh.client(name, "plant/#") for name in "ab"}
    state[0] = without_no_local
    drop_connections(proxy)
    mesh.routers["b"].wait_for_log("deliveries wait")
    at["a"].publish("plant/x", "waits")
    at["b"].publish("plant/x", "goes")
    at["a"].expect("goes")
    assert at["b"].payloads() in ([], ["goes"])
    state[0] = Script
    drop_connections(proxy)
    at["b"].expect("waits")
    at["b"].publish("plant/x", "end")
    assert without_repeats(got := await_last(at["a"], "end")) == ["waits", "goes", "end"]
    assert got.count("waits") == 1


@pytest.mark.parametrize("cause", ["replaced", "watched"])
def test_a_router_that_finds_a_loop_after_its_start_still_forwards_from_its_site(sites, cause):
    mesh = sites("ab")
    if cause == "replaced":
        mesh.start().brokers["b"].stop()
        NatsMqttPort().start(mesh, "b")
    else:
        mesh.extra = "[router]\ndead_after = 5s\nwatch_only = on\n"
        put_old_broker(mesh, "nats").start().extra = ""
        reload(mesh, "a", "b")
    mesh.routers["b"].wait_for_log("deliveries wait")
    wait_for(lambda: mesh.routers["b"].log().count("subscribed to") > 1, "the new subscriptions")
    subscriber = mesh.client("a", "plant/#")
    mesh.client("b").publish("plant/x", "goes", retain=True)
    subscriber.expect("goes")


def test_one_reload_moves_to_a_new_broker_and_to_flows_that_the_old_one_would_loop(sites):
    mesh = put_old_broker(one_way(sites("ab")), "plain").start()
    del mesh.proxy_ports["b"]
    mesh.extra += flow("back", "b", "a", "down/#")
    reload(mesh, "a", "b")
    assert mesh.routers["b"].wait_for_log("reload(ed| refused)")[0] == "reloaded"
    mesh.routers["a"].wait_for_log("reloaded")
    mesh.routers["b"].wait_for_log("subscribed to 2")
    exchange(mesh, "new", up="down/y")


class Outage(Script):
    """Closes the router's session on each CONNECT for which `closes` has a True left."""

    def __init__(self, closes):
        self.closes = closes

    def to_broker(self, packet):
        is_session = packet.kind == CONNECT and b"kbn-router-" in packet.body
        return LastWords(b"") if is_session and self.closes and self.closes.pop() else packet


@pytest.mark.parametrize("closes", [2, 3])
def test_outages_do_not_leave_a_new_broker_on_the_old_version(sites, closes):
    mesh, left = sites("ab"), [True] * closes
    put_proxy_before(mesh, "b", lambda: Outage(left))
    mesh.start()

    def versions():
        return [IN_311 in line for line in mesh.routers["b"].log().splitlines()
                if "own broker: connected" in line]

    wait_for(lambda: not versions()[-1], "MQTT 5")
    assert versions() == ([False] if closes == 2 else [True, False])
    exchange(mesh, "new", "plant/x", "plant/x")


def test_nothing_is_lost_at_nats_server_when_a_router_or_the_server_is_away(sites):
    mesh = put_old_broker(one_way(sites("ab")), "nats").start()
    flows = [Flow(mesh.client(origin), mesh.client(destination, topic), per_second=50, topic=topic)
             for origin, destination, topic in [("a", "b", "down/x"), ("b", "a", "up/x")]]
    for name in "ab":
        for each in flows:
            each.advances()
        restart(mesh, name, kill=True)
    for each in flows:
        each.advances()
        each.ending.set()
        each.join()
        wait_for(lambda: set(each.subscriber.payloads()) == set(each.sent), "all messages")
        each.publisher.close()
        each.subscriber.close()
    mesh.brokers["b"].stop()
    mesh.client("a").publish("down/state", "while it was away", retain=True)
    NatsMqttPort().start(mesh, "b")
    await_retained(mesh, "b", "down/state", {"down/state": "while it was away"})
    exchange(mesh, "back")


def test_subscriptions_by_meaning_begin_and_end_at_nats_server(sites):
    mesh = put_old_broker(one_way(sites("ab")), "nats")
    mesh.extra += "[knowledge]\nsubscribable = meters/#\n"
    mesh.start()
    client = mesh.client("b", "kbn/status/ann/hot", "kbn/match/ann/#")
    client.publish("kbn/subscribe/ann/hot", json.dumps({"topic": "meters/#", "where": "v > 1"}), retain=True)
    wait_for(lambda: any('"active"' in each and "[]" in each for each in client.payloads()), "the status")
    for name in "ab":
        publish_all(mesh.client(name), f"meters/{name}", ['{"v": 1}', '{"v": 2}'])
        client.expect('{"v": 2}', f"kbn/match/ann/hot/meters/{name}")
    client.publish("kbn/subscribe/ann/hot", "", retain=True)
    client.expect("", "kbn/status/ann/hot")
    assert [each for each in client.payloads() if '"v"' in each] == ['{"v": 2}'] * 2


class NotesFilters(Only311):
    def __init__(self, subscribes):
        super().__init__()
        self.subscribes, self.is_session = subscribes, False

    def to_broker(self, packet):
        self.is_session |= packet.kind == CONNECT and b"kbn-router-" in packet.body
        if self.is_session and packet.kind == SUBSCRIBE and b"kbn/" not in packet.body:
            self.subscribes.append(split_string(packet.body[2:])[0].decode())
        return super().to_broker(packet)


def test_the_session_subscribes_again_only_if_the_broker_has_gone_back_to_a_save(sites, tmp_path):
    """Each SUBSCRIBE brings all retained values into the queue that live messages need."""
    mesh, subscribes = one_way(sites("ab")), []
    put_proxy_before(mesh, "b", lambda: NotesFilters(subscribes))
    settings = f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    mesh.start_broker("b", settings)
    mesh.start()
    assert mesh.routers["b"].stop() == 0
    mesh.brokers["b"].stop()
    mesh.start_broker("b", settings)
    watcher = mesh.client("a", "up/#", "new/#")
    publish_all(mesh.client("b"), "up/x", sent := numbered(50), retain=True)
    mesh.extra += flow("new", "b", "a", "new/#")
    reload(mesh, "a")
    mesh.start_router("b").wait_for_log("subscribed to 2")
    expect_all(watcher, sent)
    assert subscribes == ["up/#", "new/#"]
    mesh.brokers["b"].kill()
    mesh.start_broker("b", settings)
    wait_for(lambda: mesh.routers["b"].log().count("subscribed to 2") == 2, "the subscriptions")
    exchange(mesh, "after the crash", up="new/x")


@pytest.mark.parametrize("kind", ["nats", "plain"])
def test_a_wider_filter_repeats_no_retained_value(sites, kind):
    mesh = put_old_broker(one_way(sites("ab"), up="up/1/#"), kind).start()
    at = {name: mesh.client(name, "up/#") for name in "ab"}
    for number in "12":
        at["b"].publish(f"up/{number}/x", number, retain=True)
    await_retained(mesh, "a", "up/#", {"up/1/x": "1"})
    for name in "ab":
        reload(one_way(mesh, up="up/#"), name)
        mesh.routers[name].wait_for_log("reloaded")
    wait_for(lambda: mesh.routers["b"].log().count("subscribed to") == 2, "the new filter")
    at["a"].expect("2")
    publish_all(at["b"], "up/1/x", sent := [noise(5000000), "end"])
    assert [each for each in await_last(at["a"], "end") if len(each) > 1] == sent
    assert [each.payload for each in at["a"].messages if not each.retain].count(b"1") == 1


def test_a_first_replay_that_overflows_the_queue_ends_and_raises_no_alarm(sites):
    mesh = put_old_broker(sites("ab"), "bridge")
    mesh.start_broker("b", "allow_anonymous true\nmax_queued_messages 100")
    publisher = mesh.client("b")
    for number in range(300):
        publisher.paho.publish(f"plant/state/{number}", "v", 1, retain=True)
    publisher.publish("nothing", "end")
    exchange(mesh.start(), "later", "plant/x", "plant/x")
    await_retained(mesh, "a", "plant/state/#", {f"plant/state/{number}": "v" for number in range(300)})
    assert "has dropped" not in mesh.routers["b"].log()


def test_a_filter_that_nats_server_can_have_no_topic_for_is_left_out(sites):
    mesh = put_old_broker(one_way(sites("ab"), up="up/#, v1.0/#"), "nats").launch()
    assert mesh.routers["b"].wait_for_log("subscribed to 1|refuses a subscription")[0] == "subscribed to 1"
    assert "no topic can match v1.0/#" in mesh.routers["b"].log()


def test_too_many_filters_for_nats_server_are_reported_with_the_cure(sites):
    mesh = one_way(sites("ab"), up=", ".join(f"up/{number}/#" for number in range(32)))
    put_old_broker(mesh, "nats").launch().routers["b"].wait_for_log("refuses a subscription.*max_ack_pending")


class AfterAsking(Only311):
    """Runs the next of `actions` when the router has read the value of up/state, and has yet to use it."""

    def __init__(self, actions):
        super().__init__(levels=[MQTT_311])
        self.actions = actions

    def to_broker(self, packet):
        if packet.kind == UNSUBSCRIBE and string(b"up/state") in packet.body and self.actions:
            self.actions.pop(0)()
        return super().to_broker(packet)


@pytest.mark.parametrize("retain", [True, False])
def test_a_retained_value_that_was_asked_for_does_not_come_behind_a_later_one(sites, retain):
    """Messages that are not retained must not keep the value from the other site, though."""
    mesh, actions = one_way(sites("ab")), []
    put_proxy_before(mesh, "b", lambda: AfterAsking(actions))
    mesh.start()
    subscriber, publisher = mesh.client("a", "up/#"), mesh.client("b")
    later = numbered(3 if retain else 1000)

    def publish(value):
        # The router may still be asking when the test has closed its clients.
        with contextlib.suppress(RuntimeError):
            publisher.publish("up/state", value, retain=retain)

    actions += [lambda value=value: publish(value) for value in later]
    publisher.publish("up/state", "<first>", retain=True)
    await_retained(mesh, "a", "up/#", {"up/state": later[-1] if retain else "<first>"})
    if retain:
        publisher.publish("up/end", "~")
        assert (got := await_last(subscriber, "~")) == sorted(got)


def test_a_topic_that_never_rests_has_a_retained_value_elsewhere_and_keeps_its_order(sites):
    mesh = put_old_broker(one_way(sites("ab")), "plain").start()
    subscriber, publisher, values = mesh.client("a", "up/#"), mesh.client("b"), iter(numbered(100000))

    def has_two_values():
        publisher.paho.publish("up/state", next(values), 1, retain=True)
        return sum(message.retain for message in subscriber.messages) >= 2

    wait_for(has_two_values, "retained values", pause_s=0.005)
    assert (got := subscriber.payloads()) == sorted(got)


def test_a_value_that_a_client_sets_after_a_crash_is_not_replaced_by_the_lost_one(sites):
    mesh, actions = one_way(sites("ab")), []
    put_proxy_before(mesh, "b", lambda: AfterAsking(actions))
    mesh.start()
    subscriber, publisher = mesh.client("a", "up/state"), mesh.client("b")
    for topic in "up/state", "up/other":
        publisher.publish(topic, "lost", retain=True)
    await_retained(mesh, "a", "up/#", {"up/state": "lost", "up/other": "lost"})
    publisher.close()
    assert mesh.routers["b"].stop() == 0
    mesh.brokers["b"].kill()
    mesh.start_broker("b")
    actions.append(lambda: mesh.client("b").publish("up/state", "new", retain=True))
    mesh.start_router("b")
    await_retained(mesh, "b", "up/other", {"up/other": "lost"})
    for name in "ba":
        await_retained(mesh, name, "up/state", {"up/state": "new"})
    got = subscriber.payloads()
    assert set(got[got.index("new"):]) == {"new"}


def test_nothing_is_lost_at_a_broker_that_takes_one_message_at_a_time(sites):
    """Mosquitto acknowledges what is over its limit, and drops it."""
    mesh = put_old_broker(one_way(sites("ab")), "bridge")
    mesh.start_broker("b", "allow_anonymous true\nmax_inflight_messages 1")
    mesh.start()
    subscriber, publisher = mesh.client("b", "down/#"), mesh.client("a")
    publish_all(publisher, "down/x", sent := numbered(50), 2)
    for number, payload in enumerate(values := numbered(30, "value")):
        publisher.publish(f"down/{number}", payload, 1 + number % 2, retain=True)
    expect_all(subscriber, sent + values)
