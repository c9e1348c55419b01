"""Subscriptions by meaning, between real brokers."""
import datetime
import json

import pytest
from harness import shared_data, wait_for
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from subscribers import ACTIVE, HOT, ONTOLOGY, Subscriber, knowing, reading


@pytest.mark.parametrize("ontology", ["own", "brick"])
def test_a_plain_client_gets_just_the_matches_through_a_reroute_and_no_other_leaves(sites, spawn, ontology):
    mesh = knowing(sites, "ab bc ac",
                   shared_data("ontologies", "brick", "Brick.ttl") if ontology == "brick" else "plant.ttl")
    mesh.extra += "[router]\ndead_after = 1s\ncompression = off\n"
    direct = mesh.wire("a", "c")
    mesh.start()
    Subscriber(mesh, "c").start("ann/hot", HOT)
    listener = spawn(["mosquitto_sub", "-p", mesh.ports["c"], "-h", "127.0.0.1", "-q", "1", "-v",
                      "-t", "kbn/match/ann/hot/#", "-t", "kbn/status/ann/hot", "-t", "plant/#"])
    wait_for(listener.output, "the retained status")
    inboxes = [mesh.client(name, "kbn/in/+") for name in "bc"]
    source, expected = mesh.client("a"), []

    def publish_and_wait(values):
        for value in values:
            for topic, kind, sign, note in [("plant/1/rh", "Humidity_Sensor", 1, "private"),
                                            ("plant/1/t", "Air_Temperature_Sensor", -1, "private"),
                                            ("office/t", "Air_Temperature_Sensor", 1, "private"),
                                            ("plant/1/t", "Air_Temperature_Sensor", 1, "wanted")]:
                source.paho.publish(topic, payload := reading(kind, sign * value, note=note), 1)
            expected.append(f"kbn/match/ann/hot/plant/1/t {payload}")
        wait_for(lambda: expected[-1] in listener.output(), "the last match")

    publish_and_wait(range(31, 41))
    direct.silent = True
    publish_and_wait(range(41, 61))
    assert listener.output().splitlines()[1:] == expected
    carried = [b"".join(message.payload for message in list(client.messages)) for client in inboxes]
    assert all(b"wanted" in each and b"private" not in each for each in carried)


def test_matches_come_untouched_from_every_site_and_beside_the_topics(sites):
    mesh = knowing(sites, "ab bc")
    mesh.topics["c"] = "plant/1/#"
    mesh.start()
    ann, plain, transit = Subscriber(mesh, "c"), mesh.client("c", "plant/#"), mesh.client("b", "plant/#")
    source = mesh.client("a")
    source.publish("plant/1/old", reading("Temperature_Sensor", 99), retain=True)
    plain.expect(reading("Temperature_Sensor", 99))
    ann.start("ann/hot", HOT)
    ann.start("ann/air", "type IS_A brick:Air_Temperature_Sensor AND value > 40", "plant/+/t")
    ann.start("ann/raw", "prop.unit = 'K'")
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty, properties.ContentType = [("unit", "K")], "text/plain"
    sent = [reading("Air_Temperature_Sensor", 50), reading("Temperature_Sensor", 51),
            reading("Air_Temperature_Sensor", 52)]
    source.publish("plant/1/t", sent[0], retain=True)
    source.publish("plant/2/t", sent[1], retain=True)
    source.publish("plant/2/raw", "not { JSON", 2, properties=properties)
    ann.expect("ann/raw", ["not { JSON"])
    plain.publish("plant/3/t", sent[2])

    ann.expect("ann/hot", sent)
    ann.expect("ann/air", [sent[0], sent[2]])
    raw = next(message for message in ann.client.messages if message.topic == "kbn/match/ann/raw/plant/2/raw")
    assert raw.qos == 2 and raw.properties.json() == properties.json()
    assert not any(message.retain for message in ann.client.messages if "match" in message.topic)
    assert [message.topic for message in plain.messages] == ["plant/1/old", "plant/1/t", "plant/3/t"]
    assert sorted(mesh.retained("c")) == ["plant/1/old", "plant/1/t"] and not transit.messages

    assert ann.ask("ann/hot", "") is None
    source.publish("plant/1/t", reading("Air_Temperature_Sensor", 53))
    ann.expect("ann/air", [sent[0], sent[2], reading("Air_Temperature_Sensor", 53)])
    assert ann.got("ann/hot") == sent


def test_a_bad_subscription_is_refused_with_its_cause_and_none_sees_more_than_it_may(sites):
    mesh = knowing(sites, "ab", subscribable="plant/#, lab/#")
    mesh.settings = {"a": "subscribable = plant/+/t, lab/#", "b": "subscribable = plant/#, other/#"}
    mesh.start()
    bob = Subscriber(mesh, "b")
    for request, cause in [
            ({"topic": "plant/#", "where": "value > > 3"}, "where: column 9: "),
            ({"topic": "plant/#", "where": "type IS_A brik:Sensor"}, 'column 11: unknown prefix "brik"'),
            ({"topic": "plant/#", "where": "type IS_A brick:Sensr"}, "did you mean brick:Sensor?"),
            ({"topic": "plant/#", "where": "(" * 40 + "a = 1" + ")" * 40}, "32"),
            ({"topic": "plant/#", "were": "a = 1"}, 'did you mean "where"?'),
            ({"topic": "plant/#", "max_delay": 50}, 'max_delay: write a text in quotes, such as "50ms"'),
            ({"topic": "plant/#", "until": "noon"}, "until: "),
            ({"topic": "plant/#/t"}, "whole last level"),
            ({"topic": "lab/#"}, "not subscribable; this site allows plant/#"),
            ({"topic": "kbn/match/#"}, "under kbn/"),
            ({"where": "a = 1"}, "names no topic"),
            ("[1]", "names no topic"),
            ('{"topic": plant}', "not JSON: line 1, column"),
            (" " * 70000, "at most 64 KiB")]:
        status = bob.ask("bob/bad", request)
        assert status["state"] == "refused" and cause in status["error"], (request, status)
    assert "OWNER/ID" in bob.ask("bob", {"topic": "plant/#"})["error"]
    assert "retained" in bob.ask("bob/once", {"topic": "plant/#"}, retain=False)["error"]
    status = bob.ask("bob/level", {"topic": "plant/#", "where": "prop.level > 3"})
    assert status["state"] == "active" and status["warning"].startswith("prop.level is always a text")

    bob.ask("bob/all", '{"topic": "#",\r\n "where": null}\r\n'.encode("utf-8-sig"))
    bob.reaches("bob/all", {**ACTIVE, "narrowed_to": ["plant/#"]})
    assert "not retained" in bob.ask("bob/all", "", retain=False)["warning"]
    source = mesh.client("a")
    for topic in "lab/1", "other/1", "plant/1/rh", "plant/1/t":
        source.publish(topic, topic)
    bob.expect("bob/all", ["plant/1/t"])

    soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=1)
    bob.ask("bob/all", {"topic": "plant/#", "until": soon.isoformat()})
    bob.reaches("bob/all", {"state": "expired"})
    bob.start("bob/fence", "")
    source.publish("plant/1/t", "late")
    bob.expect("bob/fence", ["late"])
    assert bob.got("bob/all") == ["plant/1/t"]


def test_subscriptions_outlast_crashes_and_name_the_sites_that_lack_them(sites):
    mesh = knowing(sites, "ab bc").start()
    ann, source = Subscriber(mesh, "b"), mesh.client("a")
    mesh.routers["c"].kill()
    ann.client.publish("kbn/subscribe/ann/gone", json.dumps({"topic": "plant/gone"}), retain=True)
    ann.ask("ann/hot", {"topic": "plant/#", "where": HOT})
    ann.reaches("ann/hot", {"state": "active", "pending_sites": ["c"]})

    mesh.routers["a"].kill()
    mesh.routers["b"].kill()
    ann.client.publish("kbn/subscribe/ann/gone", "", retain=True)
    sent = [reading("Temperature_Sensor", value) for value in (31, 32)]
    source.publish("plant/t", sent[0])
    mesh.start_router("a").wait_for_log("subscribed to 1 filter")
    source.publish("plant/t", sent[1])
    mesh.start_router("b")
    mesh.start_router("c")
    ann.expect("ann/hot", sent)
    ann.reaches("ann/hot", ACTIVE)
    ann.reaches("ann/gone", None)


def test_ontologies_reload_without_a_gap_and_sites_that_differ_lose_no_match(sites, start_aggregator):
    mesh = knowing(sites, "ab bc")
    mesh.aggregator = start_aggregator("[rule ontology-differs]\nwhen = //broker[@router_ontology_differs]\n")
    mesh.start()
    ann, source = Subscriber(mesh, "c"), mesh.client("a")
    ann.start("ann/any", "type IS_A brick:Sensor")
    assert "unknown" in ann.ask("ann/duct", {"topic": "plant/t", "where": "type IS_A brick:Duct"})["error"]

    (mesh.folder / "plant.ttl").write_text(ONTOLOGY + "brick:Duct rdfs:subClassOf .\n")
    mesh.routers["c"].reload()
    mesh.routers["c"].wait_for_log(r"(?s)plant.ttl:6.*reload refused")
    source.publish("plant/t", reading("Humidity_Sensor", 1))
    (mesh.folder / "plant.ttl").write_text(ONTOLOGY + "brick:Duct rdfs:subClassOf brick:Sensor .\n")
    mesh.routers["c"].reload()
    source.publish("plant/t", reading("Humidity_Sensor", 2))
    ann.reaches("ann/duct", ACTIVE)
    source.publish("plant/t", reading("Valve", 3))
    source.publish("plant/t", reading("Duct", 4))
    ann.expect("ann/duct", [reading("Duct", 4)])
    ann.expect("ann/any", [reading("Humidity_Sensor", 1), reading("Humidity_Sensor", 2), reading("Duct", 4)])

    def differing():
        alerts = mesh.aggregator.get("/api/v1/alerts", format="json").json["alerts"]
        return [alert["broker"] for alert in alerts if alert["rule"] == "ontology-differs"]
    wait_for(lambda: differing() == ["c"], "the alert")
    for name in "ab":
        mesh.routers[name].reload()
    wait_for(lambda: not differing(), "its end")


def test_a_site_that_joins_by_reload_serves_the_subscriptions_that_there_are(sites):
    mesh = knowing(sites, "ab").start()
    ann = Subscriber(mesh, "b")
    ann.start("ann/hot", HOT)
    mesh.links.append("ac")
    mesh.topics["c"] = ""
    mesh.write_mesh()
    mesh.routers["b"].reload()
    ann.reaches("ann/hot", {"state": "active", "pending_sites": ["c"]})
    mesh.routers["a"].reload()
    mesh.start_broker("c")
    mesh.start_router("c")
    ann.reaches("ann/hot", ACTIVE)
    mesh.client("c").publish("plant/t", reading("Temperature_Sensor", 31))
    ann.expect("ann/hot", [reading("Temperature_Sensor", 31)])


def test_a_leftover_bridge_that_doubles_the_matches_is_reported(sites):
    mesh = knowing(sites, "ab bc")
    mesh.start_broker("b")
    mesh.start_broker("a", f"allow_anonymous true\nconnection old\naddress 127.0.0.1:{mesh.ports['b']}\n"
                           "topic plant/old/# both 1")
    mesh.client("a", "$SYS/broker/connection/#").expect("1")
    mesh.start()
    ann = Subscriber(mesh, "c")
    ann.start("ann/all", "")
    for count, site in enumerate("aac", 1):
        mesh.client(site).publish("plant/new", "same")
        wait_for(lambda: len(ann.got("ann/all")) == count, "a client's repeat")
    mesh.client("a").publish("plant/old/1", "twice")
    mesh.routers["c"].wait_for_log("messages on plant/old/1 from both [ab] and [ab]; remove any bridge")
    assert "plant/new" not in mesh.routers["c"].log()
