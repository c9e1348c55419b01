"""A router beside a NATS server whose JetStream streams hold the subjects, or some of them."""
import contextlib
import json
import os
import random
import signal

import pytest
from harness import wait_for
from nats_sites import NatsClient
from routers import Flood, Stream
from streams import Nats

PLANT = {"PLANT": ["plant.>"]}


def joined(sites, links="mj", **streams):
    """Sites that are not named have Mosquitto."""
    mesh = sites(links)
    mesh.nats = streams
    return mesh


def restart(mesh, name):
    mesh.routers[name].kill()
    return mesh.start_router(name)


def numbers(count, prefix=""):
    return [f"{prefix}{number}" for number in range(count)]


def is_acknowledged(client, stream):
    consumers = client.consumers(stream)
    return len(consumers) == 1 and not consumers[0]["num_pending"] and not consumers[0]["num_ack_pending"]


@pytest.mark.parametrize("payload", [str, lambda number: "the same"], ids=["numbered", "identical"])
def test_from_stream_to_stream_exactly_once_through_sigkill_of_each_router(sites, payload):
    mesh = joined(sites, "jk", j=PLANT, k=PLANT).start()
    at_j, at_k = mesh.client("j"), mesh.client("k", "plant/#")
    flood = Flood(at_j, "plant/x", at_k, payload)
    for name in "jkjk":
        flood.goes_on()
        restart(mesh, name)
    flood.goes_on()
    sent = [("plant.x", each) for each in flood.finish()]
    # A delivery that k's router had taken for a client's would be ahead of this.
    back = mesh.client("j", "plant/back")
    at_k.publish("plant/back", "back")
    back.expect("back")
    for client in at_j, at_k:
        wait_for(lambda: is_acknowledged(client, "PLANT"), "the acknowledgements")
        assert client.stored("PLANT") == [*sent, ("plant.back", "back")]


def test_mqtt_to_a_stream_and_back_through_a_restart_of_the_server(sites):
    mesh = joined(sites, j=PLANT).start()
    at_m = mesh.client("m", "plant/up")
    down = Stream(at_m, "plant/down", qos=2)
    down.reaches(mesh.client("j", "plant/down"))
    mesh.client("j").request("plant.up", "before")
    at_m.expect("before")
    mesh.brokers["j"].stop()
    mesh.nats["j"] = {}
    mesh.start_nats("j")
    at_j = mesh.client("j", "plant/down")
    at_j.request("plant.up", "after")
    at_m.expect("after")
    down.reaches(at_j)
    _, sent = down.finish(at_j)
    wait_for(lambda: ("plant.down", "end") in at_j.stored("PLANT"), "the last message")
    assert [payload for subject, payload in at_j.stored("PLANT") if subject == "plant.down"] == [
        *map(str, sent), "end"]
    assert at_m.payloads() == ["before", "after"]
    assert all(message.properties.isEmpty() for message in at_m.messages)


def test_each_kind_of_stream_and_core_nats_side_by_side(sites):
    mesh = joined(sites, j={"A": ["plant.a.>"], "WIDE": ["plant.b", "else.>"], "OTHER": ["other.b.>"]})
    mesh.topics = dict.fromkeys("mj", "plant/#, +/a/x")
    mesh.start_nats("j")
    at_j = mesh.client("j")
    at_j.add_stream("JOBS", "plant.jobs", retention="workqueue")
    at_j.add_stream("INTEREST", "plant.interest", retention="interest")
    at_j.add_stream("QUIET", "plant.quiet", no_ack=True)
    at_j.add_stream("COPY", "plant.copy", sources=[{"name": "A"}])
    at_j.request("plant.a.x", "history")
    mesh.start()
    topics = [f"plant/{leaf}" for leaf in ("a/x", "b", "jobs", "interest", "quiet", "copy", "core")]
    at_m, heard = mesh.client("m", "plant/#"), mesh.client("j", "plant/#")
    for sender, receiver, prefix in (at_j, at_m, "up"), (at_m, heard, "down"), (at_j, at_m, "last"):
        for topic in topics:
            for payload in numbers(20, prefix):
                sender.send(topic, payload)
        for topic in topics:
            receiver.expect(f"{prefix}19", topic)
    everything = numbers(20, "up") + numbers(20, "down") + numbers(20, "last")
    assert all(at_m.payloads(topic) == heard.payloads(topic) == everything for topic in topics)
    assert at_j.api("STREAM.INFO.JOBS")["state"]["messages"] == len(everything)
    assert not at_j.consumers("JOBS") and not at_j.consumers("OTHER")

    assert mesh.routers["j"].stop() == 0
    at_j.add_stream("LATE", "plant.late")
    held = ["plant/a/x", "plant/b", "plant/interest", "plant/quiet", "plant/late"]
    for topic in held:
        at_j.publish(topic, "while away")
    mesh.start_router("j")
    for topic in held:
        at_m.expect("while away", topic)
    assert at_m.payloads()[len(everything) * len(topics):] == ["while away"] * len(held)


def test_a_stream_that_appears_grows_and_goes_loses_and_doubles_nothing(sites):
    mesh = joined(sites, "jk", j={}, k={}).start()
    admins = [mesh.client("j"), mesh.client("k")]
    at_k, at_j = mesh.client("k", "plant/x"), mesh.client("j", "plant/#")
    flood = Flood(mesh.client("j"), "plant/x", at_k)

    def is_read(admin):
        last = admin.api("STREAM.INFO.PLANT")["state"]["last_seq"]
        return any(each["ack_floor"]["consumer_seq"] and each["ack_floor"]["stream_seq"] + 2000 > last
                   for each in admin.consumers("PLANT"))

    for first in "plant.>", "plant.other":
        for admin in admins:
            flood.goes_on()
            admin.add_stream("PLANT", first)
            if first != "plant.>":
                wait_for(lambda: admin.consumers("PLANT"), "the consumer")
                admin.api("STREAM.UPDATE.PLANT", name="PLANT", subjects=["plant.>"])
            wait_for(lambda: is_read(admin), "the consumer to take over")
        for admin in admins:
            flood.goes_on()
            admin.api("STREAM.DELETE.PLANT")
    flood.goes_on()
    sent = flood.finish()
    admins[1].publish("plant/back", "back")
    at_j.expect("back")
    assert at_k.payloads() == sent and at_j.payloads("plant/x") == sent


def test_a_full_stream_holds_messages_up_in_order_and_a_small_one_refuses(sites):
    mesh = joined(sites, j={})
    mesh.start_nats("j")
    at_j = mesh.client("j")
    limits = {"name": "PLANT", "subjects": ["plant.>"], "discard": "new", "max_msg_size": 1000}
    at_j.api("STREAM.CREATE.PLANT", **limits, max_msgs=5)
    mesh.start()
    at_m, attempts = mesh.client("m"), mesh.client("j", "plant/x")
    at_m.publish("plant/large", "x" * 2000)
    for payload in numbers(50):
        at_m.send("plant/x", payload)
    wait_for(lambda: attempts.payloads().count("5") > 1, "a second attempt")
    at_j.api("STREAM.UPDATE.PLANT", **limits, max_msgs=50)
    wait_for(lambda: len(at_j.stored("PLANT")) == 50, "all messages")
    assert [payload for _, payload in at_j.stored("PLANT")] == numbers(50)
    mesh.routers["j"].wait_for_log('plant/large was set aside: the stream PLANT says "message size exceeds')


def test_losses_in_a_stream_are_reported_and_a_dropped_flow_leaves_no_consumer(sites):
    mesh = joined(sites, j={"LOST": ["plant.lost"], "BARE": ["plant.bare"]})
    mesh.start_nats("j")
    at_j = mesh.client("j")
    at_j.add_stream("SHORT", "plant.short", max_msgs=2)
    mesh.start()
    at_m = mesh.client("m", "plant/#")
    for harm, words in ((lambda: at_j.api("STREAM.DELETE.LOST"), "LOST is gone"),
                        (lambda: at_j.api("CONSUMER.DELETE.BARE." + at_j.consumers("BARE")[0]["name"]),
                         "BARE has lost the router's consumer"),
                        (lambda: [at_j.request("plant.short", each) for each in numbers(5)],
                         "SHORT has dropped messages")):
        assert mesh.routers["j"].stop() == 0
        harm()
        mesh.start_router("j").wait_for_log(words)
        mesh.routers["j"].wait_for_log("subscribed to")
    at_m.expect("4")
    # A consumer that is deleted under a running router comes back where it was.
    at_j.api("CONSUMER.DELETE.BARE." + at_j.consumers("BARE")[0]["name"])
    at_j.request("plant.bare", "kept")
    at_m.expect("kept")
    assert at_m.payloads() == ["3", "4", "kept"]
    mesh.topics["m"] = "other"
    mesh.write_mesh()
    mesh.routers["j"].reload()
    wait_for(lambda: not at_j.consumers("SHORT") and not at_j.consumers("BARE"), "the consumers to go")


# With other.>, the router reads only a part of the stream, so gaps in its numbers are usual.
@pytest.mark.parametrize("subjects, limits", [
    (["plant.>"], {"max_msgs": 10}), (["plant.>"], {"max_msgs_per_subject": 1}), (["plant.>"], {}),
    (["plant.>", "other.>"], {"max_msgs": 10}), (["plant.>", "other.>"], {"max_msgs_per_subject": 1})],
    ids=["full", "latest", "purged", "wide and full", "wide and latest"])
def test_what_a_stream_drops_under_a_running_router_is_reported(sites, subjects, limits):
    mesh = joined(sites, j=None)
    mesh.start_nats("j", f'jetstream {{ store_dir: "{mesh.folder}"\n'
                         "limits { max_ack_pending: 100, max_request_batch: 20 } }")
    at_j = mesh.client("j")
    at_j.add_stream("PLANT", *subjects, **limits)
    at_m, router = mesh.start().client("m", "plant/first"), mesh.routers["j"]
    at_j.publish("plant/first", "stays")
    at_m.expect("stays")
    router.child.send_signal(signal.SIGSTOP)
    # The router's pull takes no more than 20, and the last of those says that none waits.
    for payload in numbers(50):
        at_j.send_raw("other.x", payload)
        at_j.request("plant.x", payload)
    if not limits:
        at_j.api("STREAM.PURGE.PLANT")
    router.child.send_signal(signal.SIGCONT)
    router.wait_for_log("the stream PLANT has dropped messages")


def test_a_deleted_stream_repeats_nothing_after_refusals_and_reports_its_backlog(sites):
    mesh = joined(sites, j={"A": ["plant.a", "other"], "B": ["plant.b"]}).start()
    at_j, at_m = mesh.client("j"), mesh.client("m", "plant/a")
    # The stream refuses all but the first of these as repeats.
    for _ in range(100):
        at_j.send_raw("plant.a", "first", headers=[("Nats-Msg-Id", "1")])
    for payload in numbers(100):
        at_j.send_raw("other", payload)
        at_j.send_raw("plant.a", payload)
    at_m.expect("99")
    # The listing that finds this stream also judges the refusals.
    at_j.add_stream("C", "plant.c")
    wait_for(lambda: at_j.consumers("C"), "the consumer")
    at_j.api("STREAM.DELETE.A")
    mesh.routers["j"].wait_for_log("the stream A is gone")
    at_j.publish("plant/a", "end")
    at_m.expect("end")
    assert at_m.payloads() == ["first", *numbers(100), "end"]
    assert "has dropped" not in mesh.routers["j"].log()

    assert mesh.routers["j"].stop() == 0
    at_j.request("plant.b", "unread")
    # While another client's pull waits on the consumer, the router does not read from it.
    consumer = at_j.consumers("B")[0]
    at_j.api(f"CONSUMER.DURABLE.CREATE.B.{consumer['name']}", stream_name="B",
             config=consumer["config"] | {"max_ack_pending": 1})
    at_j.request("plant.b", "unread too")
    taker = mesh.client("j", "taken")
    taker.send_raw(f"$JS.API.CONSUMER.MSG.NEXT.B.{consumer['name']}", "2", "taken")
    taker.expect("unread")
    watcher = mesh.client("j", "$JS/API/CONSUMER/INFO/B/+")
    router = mesh.start_router("j")
    wait_for(lambda: watcher.messages, "the router to look at its consumer")
    at_j.api("STREAM.DELETE.B")
    router.wait_for_log("the stream B is gone, and with it any messages")


def leave_unacknowledged(mesh, at_j, subjects):
    """Leaves the consumer as a router does that is killed before its sync, with one more message behind."""
    assert mesh.routers["j"].stop() == 0
    name = next(each["name"] for each in at_j.consumers("PLANT") if each["name"] != "other")
    for number, subject in enumerate(subjects):
        at_j.request(subject, str(number), headers=[("k", "v")])
    taker = mesh.client("j", "taken")
    taker.send_raw(f"$JS.API.CONSUMER.MSG.NEXT.PLANT.{name}", "2", "taken")
    wait_for(lambda: len(taker.messages) == 2, "two messages")


def test_unacknowledged_messages_come_first_and_the_consumer_stays(sites):
    mesh = joined(sites, j={"PLANT": ["plant.>", "other"]}).start()
    at_j, at_m = mesh.client("j"), mesh.client("m", "plant/#")
    made = [(each["name"], each["created"]) for each in at_j.consumers("PLANT")]
    leave_unacknowledged(mesh, at_j, ["other", "plant.x", "other", "plant.y", "other", "plant.x"])
    mesh.start_router("j")
    at_m.expect("5")
    assert [(each.topic, each.payload, each.properties.UserProperty) for each in at_m.messages] == [
        (topic, payload, [("k", "v")])
        for topic, payload in (("plant/x", b"1"), ("plant/y", b"3"), ("plant/x", b"5"))]
    wait_for(lambda: is_acknowledged(at_j, "PLANT"), "the acknowledgements")
    assert [(each["name"], each["created"]) for each in at_j.consumers("PLANT")] == made


NO_FETCHING = """no_auth_user: u
authorization { users: [{user: u, permissions: {publish: {deny: ["$JS.API.STREAM.MSG.>"]}}}] }"""


@pytest.mark.parametrize("retention", ["limits", "interest"])
def test_a_router_that_may_not_fetch_replaces_its_consumer_also_with_no_room_for_two(sites, retention):
    mesh = joined(sites, j={})
    mesh.start_nats("j", NO_FETCHING)
    at_j = mesh.client("j")
    at_j.add_stream("PLANT", "plant.>", retention=retention, max_consumers=2)
    at_m = mesh.start().client("m", "plant/#")
    at_j.api("CONSUMER.DURABLE.CREATE.PLANT.other", stream_name="PLANT",
             config={"durable_name": "other", "ack_policy": "explicit", "filter_subject": "plant.other"})
    leave_unacknowledged(mesh, at_j, ["plant.x"] * 3)
    router = mesh.start_router("j")
    if retention == "interest":
        wait_for(lambda: at_m.messages or "so its messages wait there" in router.log(), "the router")
        at_j.api("CONSUMER.DELETE.PLANT.other")
        router.reload()
    router.wait_for_log("subscribed to")
    at_j.request("plant.x", "end")
    at_m.expect("end")
    assert at_m.payloads() == [*numbers(3), "end"]


def test_large_messages_odd_names_and_a_stream_on_the_lists_second_page(sites):
    near, far = "dc.one", "zürich"
    mesh = joined(sites, [(near, far)], **{near: {}, far: {}})
    mesh.start_nats(near, "max_payload: 8MB")
    mesh.start_nats(far, "max_payload: 8MB")
    at_near, at_far = mesh.client(near), mesh.client(far, "plant/#")
    for number in range(256):
        at_near.add_stream(f"A{number}", f"other.{number}", storage="memory")
    at_near.add_stream("Z", "plant.held")
    mesh.start()
    assert "reading 1 stream" in mesh.routers[near].log()
    large = random.Random(1).randbytes(3_000_000)
    for topic in "plant/held", "plant/core":
        at_near.publish(topic, large)
    wait_for(lambda: len(at_far.messages) == 2, "both messages")
    assert all(message.payload == large for message in at_far.messages)


def test_a_router_that_only_watches_gives_up_its_consumer_and_forwards_nothing(sites):
    mesh = joined(sites, j=PLANT).start()
    at_m, at_j = mesh.client("m", "plant/#"), mesh.client("j")
    assert mesh.routers["j"].stop() == 0
    watcher = mesh.start_router("j", "--watch-only")
    wait_for(lambda: not at_j.consumers("PLANT"), "the consumer to go")
    wait_for(lambda: at_j.request("plant.x", "watched") and "would have sent" in watcher.log(), "a count")
    assert watcher.stop() == 0
    mesh.start_router("j").wait_for_log("reading 1 stream")
    mesh.routers["j"].wait_for_log("j -> m is up")
    at_j.request("plant.x", "forwarded")
    at_m.expect("forwarded")
    assert at_m.payloads() == ["forwarded"]


@pytest.mark.skipif(not os.environ.get("KBN_NATS_CLUSTER"), reason="it is slow; set KBN_NATS_CLUSTER=1")
def test_a_replicated_stream_loses_and_doubles_nothing_when_its_leaders_die(sites, spawn, tmp_path):
    cluster = Nats(spawn, tmp_path, 3)
    config = json.dumps({"name": "PLANT", "subjects": ["plant.>"], "num_replicas": 3})
    wait_for(lambda: "config" in cluster.ask("$JS.API.STREAM.CREATE.PLANT", config), "the stream")
    mesh = joined(sites, j={})
    mesh.brokers["j"], mesh.ports["j"] = None, cluster.ports["n0"]
    urls = ", ".join(f"nats://127.0.0.1:{port}" for port in cluster.ports.values())
    plain = mesh.mesh
    mesh.mesh = lambda: plain().replace(f"nats://127.0.0.1:{mesh.ports['j']}", urls)
    mesh.start()
    at_m = mesh.client("m", "plant/up")
    down, up = Stream(at_m, "plant/down"), []
    down.limit = 900

    def publish_up():
        for _ in range(20):
            # The header makes the test's own retries harmless.
            def is_stored():
                port = next(port for name, port in cluster.ports.items() if is_alive(name))
                with contextlib.closing(NatsClient(port)) as client:
                    client.send_raw("plant.up", str(len(up)), f"{client.inbox}.1", [("Nats-Msg-Id", len(up))])
                    with contextlib.suppress(AssertionError):
                        answer = wait_for(client.answers.copy, "an answer", patience=1).popitem()[1]
                        return b'"seq"' in answer.payload and b"error" not in answer.payload
            wait_for(is_stored, "the stream to take a message")
            up.append(str(len(up)))
        at_m.expect(up[-1])

    def is_alive(name):
        return cluster.nodes[name].child.poll() is None

    def is_whole():
        consumers = cluster.ask("$JS.API.CONSUMER.LIST.PLANT").get("consumers") or [{}]
        groups = [each.get("cluster", {}) for each in (cluster.ask("$JS.API.STREAM.INFO.PLANT"), *consumers)]
        return all([replica["current"] for replica in group.get("replicas", [])] == [True, True]
                   for group in groups)

    for name in cluster.ports:
        publish_up()
        cluster.nodes[name].kill()
        publish_up()
        cluster.start(name)
        wait_for(is_whole, "the replicas to catch up")
    down.ending.set()
    down.join()
    admin = mesh.client("j")
    wait_for(lambda: admin.api("STREAM.INFO.PLANT")["state"]["messages"] >= down.count + len(up), "all")
    stored = [int(payload) for subject, payload in admin.stored("PLANT") if subject == "plant.down"]
    assert sorted(stored) == list(range(down.count)) and at_m.payloads() == up
