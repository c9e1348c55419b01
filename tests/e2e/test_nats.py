"""A router beside a core NATS server: messages, properties, requests, and what has no counterpart."""
import json
import signal
import time

from harness import run, wait_for
from losing import await_alert
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from routers import Flood, Stream


def properties(**values):
    made = Properties(PacketTypes.PUBLISH)
    for name, value in values.items():
        setattr(made, name, value)
    return made


def mixed(sites, links="mn", nats="n", **topics):
    """Site m has Mosquitto."""
    mesh = sites(links)
    mesh.nats, mesh.topics = dict.fromkeys(nats), topics
    return mesh


def dead_letters(mesh, name, count):
    def listed():
        done = run("kbnctl", "dead-letters", "list", "--data", mesh.data(name), "--format", "json")
        letters = json.loads(done.stdout)["messages"]
        return len(letters) >= count and letters
    return wait_for(listed, f"{count} dead letters")


def test_each_message_comes_once_and_in_order_whatever_filters_overlap(sites):
    mesh = mixed(sites, "mn no", "no", **dict.fromkeys("mno", "plant/#, +/x, plant/+")).start()
    at = {name: mesh.client(name, "plant/#", "plant") if name != "m" else mesh.client(name, "plant/#")
          for name in "mno"}
    for origin in "mno":
        for number in range(300):
            at[origin].send("plant/x", f"{origin}{number}")
        at[origin].publish("plant", f"{origin} ends")
        for client in at.values():
            client.expect(f"{origin} ends", "plant")
    # An echo of any of them would be ahead of these.
    for origin in "mno":
        at[origin].publish("plant/end", origin)
        for client in at.values():
            client.expect(origin, "plant/end")
    sent = [f"{origin}{number}" for origin in "mno" for number in range(300)]
    assert all(client.payloads("plant/x") == sent for client in at.values())


def await_all(client, payload, count):
    def found():
        return [message for message in list(client.messages) if message.payload == payload]
    wait_for(lambda: len(found()) >= count, f"{count} messages")
    return found()


def test_topics_and_properties_map_both_ways(sites):
    mesh = mixed(sites, m="#", n="#").start()
    at_m, at_n = mesh.client("m", "plant/#", "/#"), mesh.client("n", ">")
    sent = properties(PayloadFormatIndicator=1, ContentType="x/é", CorrelationData=b"\0 %\xff",
                      UserProperty=[("k", "1"), ("empty", ""), ("k", "0"), ("Nats-Rollup", "all")])
    pairs = {"plant/a": "plant.a", "plant//a": "plant./.a", "/a": "/.a", "plant/": "plant./",
             "plant/v1.2": "plant.v1//2", "plant/é*": "plant.é*"}
    for topic in pairs:
        at_m.publish(topic, "down", properties=sent)
    down = await_all(at_n, b"down", len(pairs))
    assert [message.subject for message in down] == list(pairs.values())
    assert down[0].headers[0][0] == "Nats-Msg-Id" and down[0].reply is None
    assert sorted(down[0].headers[1:], key=lambda header: header[0]) == [
        ("Content-Type", "x/é"), ("Mqtt-Correlation-Data", "%00%20%25%FF"), ("Mqtt-Payload-Format", "1"),
        ("Original-Nats-Rollup", "all"), ("empty", ""), ("k", "1"), ("k", "0")]
    # Headers that a client copies to another subject do not make its message the router's.
    subjects = list(pairs.values())
    for message, subject in zip(down, subjects[1:] + subjects[:1]):
        at_n.send_raw(subject, "up", headers=message.headers)
    up = await_all(at_m, b"up", len(pairs))
    assert sorted(message.topic for message in up) == sorted(pairs)
    sent = sent.json() | {"UserProperty": [*sent.UserProperty[:3], ("Original-Nats-Rollup", "all")]}
    assert up[0].properties.json() == sent and up[0].qos == 1
    assert at_m.payloads().count("down") == len(pairs)


def answer_requests(client):
    def answer(paho, data, request):
        correlation = {"CorrelationData": request.properties.CorrelationData} if hasattr(
            request.properties, "CorrelationData") else {}
        paho.publish(request.properties.ResponseTopic, request.payload.upper(), 1,
                     properties=properties(**correlation))
    client.paho.on_message = answer


def test_requests_get_their_replies_between_all_kinds_and_inboxes_stay_private(sites):
    mesh = mixed(sites, "mn no", "no", m="ask/m, replies/#", n="ask/n, _INBOX/#", o="ask/o, _INBOX/#").start()
    answer_requests(mesh.client("m", "ask/m"))
    responder = mesh.client("o", "ask/o", answer=lambda request: request.payload.upper())
    spy, asker = mesh.client("o", "_INBOX/#"), mesh.client("n")
    mesh.client("n", "local", answer=lambda request: "a secret")
    assert asker.request("local").payload == b"a secret"
    assert asker.request("ask.m", "of mqtt").payload == b"OF MQTT"
    assert asker.request("ask.o", "of nats").payload == b"OF NATS"
    assert asker.request("nobody").status == "503"
    assert "a secret" not in spy.payloads()

    at_m = mesh.client("m", "replies/#")
    for number in range(20):
        at_m.paho.publish("ask/o", f"n{number}", 1, properties=properties(
            ResponseTopic="replies/one", CorrelationData=bytes([0, number])))
    at_m.publish("ask/o", "bare", properties=properties(ResponseTopic="replies/two"))
    at_m.expect("BARE", "replies/two")
    assert responder.messages[-1].reply == "replies.two"
    assert [(message.topic, message.payload, message.properties.CorrelationData)
            for message in at_m.messages[:-1]] == [("replies/one", b"N%d" % number, bytes([0, number]))
                                                   for number in range(20)]


def test_the_log_names_the_flow_that_a_reply_lacks(sites):
    mesh = mixed(sites).start()
    mesh.client("n").send("plant/ask", "", reply="_INBOX.x.1")
    mesh.routers["n"].wait_for_log(r"add _INBOX/# to the topics of \[broker n\]")


def test_a_nats_site_gets_retained_messages_live_and_never_touches_the_values(sites):
    mesh = mixed(sites, "mn np")
    mesh.start_broker("m")
    at_m = mesh.client("m")
    at_m.publish("plant/old", "before", retain=True)
    mesh.start_nats("n")
    at_n = mesh.client("n", "plant/#")
    mesh.start()
    at_m.publish("plant/new", "1", retain=True)
    at_n.expect("1", "plant/new")
    values = {"plant/old": "before", "plant/new": "1"}
    wait_for(lambda: mesh.retained("p") == values, "the values to cross the NATS site")
    mesh.routers["n"].kill()
    mesh.start_router("n").wait_for_log("subscribed to")
    at_p = mesh.client("p", "plant/#")
    for topic, payload in ("plant/old", ""), ("plant/new", "not a value"):
        at_n.publish(topic, payload)
    at_p.expect("not a value")
    at_m.publish("plant/end", "end")
    at_n.expect("end")
    assert mesh.retained("m") == mesh.retained("p") == values
    assert "before" not in at_n.payloads()


LIMITED = """max_payload: 4096
max_control_line: 512
authorization { users: [{user: anyone, permissions: {publish: {deny: ["plant.locked.>"]}}}] }
no_auth_user: anyone
"""


def test_what_the_server_cannot_take_is_set_aside_and_harms_nothing(sites):
    mesh = mixed(sites)
    mesh.start_nats("n", LIMITED)
    mesh.start()
    at_m, at_n = mesh.client("m"), mesh.client("n", "plant/#")
    bad = [("plant/a b", "", None, "holds a blank"), ("plant/*", "", None, "would be a wildcard"),
           ("plant/large", "x" * 4090, None, "max_payload of 4096"),
           ('plant/locked/"\\\u00a0', "", None, "permissions"),
           ("plant/header", "", properties(UserProperty=[("a: b", "c")]), "cannot be a NATS header"),
           ("plant/" + "x" * 5000, "", None, "4096")]
    for number, (topic, payload, its_properties, _) in enumerate(bad):
        at_m.paho.publish(topic, payload, 1, properties=its_properties)
        at_m.send("plant/good", str(number))
    at_n.expect(str(len(bad) - 1))
    assert at_n.payloads() == [str(number) for number in range(len(bad))]
    # The server hangs up over this one.
    bad.append(("plant/" + "x" * 600, "", None, "control line"))
    at_m.publish(bad[-1][0], "")
    letters = {letter["topic"]: letter["cause"] for letter in dead_letters(mesh, "n", len(bad))}
    assert all(cause in letters[topic] for topic, _, _, cause in bad), letters
    at_m.publish("plant/good", "after")
    at_n.expect("after")


def test_what_has_no_topic_is_set_aside_and_harms_nothing(sites):
    mesh = mixed(sites)
    mesh.settings["n"] = "private = plant/private/#"
    mesh.start()
    at_m, at_n = mesh.client("m", "plant/#"), mesh.client("n")
    bad = [("plant.a/b", {}, "a / within a token"), ("plant.c+", {}, "a + or a #"),
           (b"plant.\xff", {}, "not UTF-8"), (b"plant.d\0e", {}, "control character"),
           ("plant.header", {"headers": b"NATS/1.0\r\nk: \xff\r\n\r\n"}, "cannot be a property"),
           ("plant.lines", {"headers": b"NATS/1.0\r\nno colon\r\n\r\n"}, "NAME: VALUE"),
           ("plant.ask", {"reply": "a.#"}, "its reply subject")]
    at_n.send_raw("plant.private.a/b", "secret")
    for number, (subject, options, _) in enumerate(bad):
        at_n.send_raw(subject, "bad", **options)
        at_n.send("plant/good", str(number))
    at_m.expect(str(len(bad) - 1))
    assert at_m.payloads() == [str(number) for number in range(len(bad))]
    reasons = [letter["cause"] for letter in dead_letters(mesh, "n", len(bad))]
    assert len(reasons) == len(bad) and all(any(cause in reason for reason in reasons) for *_, cause in bad)


def test_a_subject_that_is_too_deep_for_mosquitto_does_not_repeat_its_neighbours(sites):
    mesh = mixed(sites).start()
    at_m, at_n = mesh.client("m", "plant/+"), mesh.client("n")
    sent = {f"plant/{turn}": [f"{number:03000}" for number in range(38)] for turn in range(5)}
    # Any packet of the router's that crosses the hangup resets the connection, such as its acks for these.
    flood = Flood(mesh.client("m"), "plant/other/way", mesh.client("n", "plant/other/way"))
    for topic, payloads in sent.items():
        for payload in payloads:
            at_n.send(topic, payload)
        at_n.send("plant" + "/x" * 250, "deep")
        for payload in payloads:
            at_n.send("plant/behind", payload)
    at_n.send("plant/end", "end")
    at_m.expect("end")
    flood.finish()
    assert all("plant/x/x" in letter["topic"] for letter in dead_letters(mesh, "m", len(sent)))
    assert [(message.topic, message.payload.decode()) for message in at_m.messages[:-1]] == [
        (each, payload) for topic in sent for each in (topic, "plant/behind") for payload in sent[topic]]


def test_a_server_that_hangs_is_not_taken_for_a_fault_of_jetstream(sites):
    mesh = mixed(sites)
    mesh.nats["n"] = {"PLANT": ["plant.>"]}
    router = mesh.start().routers["n"]
    mesh.brokers["n"].child.send_signal(signal.SIGSTOP)
    at_start = len(router.log())
    wait_for(lambda: "the server does not answer" in router.log()[at_start:], "the hang to be found")
    mesh.client("m").publish("plant/x", "waited")
    assert "JetStream" not in router.log()[at_start:]
    mesh.brokers["n"].child.send_signal(signal.SIGCONT)
    at_n = mesh.client("n")
    wait_for(lambda: at_n.stored("PLANT") == [("plant.x", "waited")], "the delivery")


def test_messages_wait_while_the_server_is_away_and_the_gap_raises_an_alert(sites, start_aggregator):
    mesh = mixed(sites)
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    at_m = mesh.client("m")
    mesh.brokers["n"].kill()
    mesh.routers["n"].wait_for_log("own broker: .*trying again")
    mesh.routers["n"].child.send_signal(signal.SIGSTOP)
    at_m.publish("plant/down", "waited")
    mesh.start_nats("n")
    at_n = mesh.client("n", "plant/down")
    returned = time.monotonic()
    mesh.routers["n"].child.send_signal(signal.SIGCONT)
    at_n.expect("waited")
    assert time.monotonic() - returned > 2, "NATS clients take that long to come back"
    # The router has never had a message from there, and may have missed the first.
    await_alert(mesh, "n", "router-missed", "core NATS")


def test_a_nats_client_subscribes_by_meaning_and_the_router_remembers_it(sites):
    mesh = mixed(sites, m="other", n="other")
    mesh.extra = "[knowledge]\nsubscribable = plant/#\n"
    mesh.start()
    at_m, at_n = mesh.client("m"), mesh.client("n", "kbn/status/ann/hot", "kbn/match/ann/hot/#")
    at_n.publish("kbn/subscribe/ann/hot", json.dumps({"topic": "plant/#", "where": "value > 30"}))
    at_n.expect('{"state":"active","pending_sites":[]}')
    assert mesh.routers["n"].stop() == 0
    mesh.start_router("n")
    for value in 20, 40:
        at_m.publish("plant/a", json.dumps({"value": value}))
    at_n.expect('{"value": 40}')
    assert at_n.payloads("kbn/match/ann/hot/plant/a") == ['{"value": 40}']


def test_a_reload_changes_the_interest_and_refuses_another_kind_of_broker(sites):
    mesh = mixed(sites).start()
    at_m, at_n = mesh.client("m", "plant/#", "more/#"), mesh.client("n")
    stream = Stream(at_n, "plant/x")
    stream.reaches(at_m)
    mesh.topics["m"] = "+/x, more/#"
    mesh.write_mesh()
    for name in "mn":
        mesh.routers[name].reload()
    mesh.routers["n"].wait_for_log("subscribed to 2 filters")
    stream.reaches(at_m)
    arrived, sent = stream.finish(at_m)
    assert arrived == sent
    mesh.mesh_path.write_text(mesh.mesh().replace("nats://", "mqtt://"))
    mesh.routers["n"].reload()
    mesh.routers["n"].wait_for_log("changed from NATS to MQTT, which needs a restart")
    at_n.publish("more/y", "still")
    at_m.expect("still")


def test_two_routers_for_one_site_find_each_other(sites):
    mesh = mixed(sites)
    mesh.start()
    first = mesh.routers["n"]
    mesh.data_folders["n"] = mesh.folder / "twin"
    twin = mesh.start_router("n")
    for router in first, twin:
        router.wait_for_log("another router for this site uses the same server")
