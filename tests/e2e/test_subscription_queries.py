"""Subscriptions with a stream query, between real brokers."""
import base64
import json
import time

from harness import wait_for
from subscribers import ACTIVE, ONTOLOGY, Subscriber, knowing, reading

MAPPINGS = """prefix.ex = http://example.org/
query_memory = 1MiB
[mapping plant/+/reading]
triples = a <{type}>, ex:celsius {value}, ex:room ex:room{topic.2}
[mapping plant/timed/#]
time = {at}
"""
FROM = "FROM STREAM <urn:kbn:messages>"
HOT = (f"SELECT ?room ?c {FROM} [RANGE 1m]\n"
       "WHERE { ?r a brick:Temperature_Sensor; ex:room ?room; ex:celsius ?c FILTER(?c > 30) }")


def mapped(sites, links):
    mesh = knowing(sites, links)
    mesh.extra += MAPPINGS
    return mesh


def start(subscriber, name, query, topic="plant/#", **more):
    subscriber.ask(name, {"topic": topic, "query": query, **more})
    subscriber.reaches(name, ACTIVE)


def results(subscriber, name):
    return [json.loads(payload) for payload in subscriber.client.payloads(f"kbn/match/{name}")]


def values(subscriber, name, column):
    return [row[column]["value"] for result in results(subscriber, name) for row in result["rows"]]


def test_a_query_sees_rdf_and_json_of_every_site_through_a_reload_and_a_restart(sites):
    mesh = mapped(sites, "ab bc").start()
    ann, far, near = Subscriber(mesh, "c"), mesh.client("a"), mesh.client("b")
    start(ann, "ann/hot", HOT, lateness="0")
    start(ann, "ann/sum", f"SELECT (SUM(?v) AS ?sum) {FROM} [RANGE 1h STEP 200ms] {{ ?m field:v ?v }}",
          "plant/+/raw", lateness="0")
    far.publish("plant/1/reading", reading("Humidity_Sensor", 90))
    far.publish("plant/1/reading", reading("Air_Temperature_Sensor", 20))
    far.publish("plant/1/door", "open")
    far.publish("plant/1/reading", reading("Air_Temperature_Sensor", 31.5))
    near.publish("plant/rdf", "[] a brick:Air_Temperature_Sensor; ex:room ex:room2; ex:celsius 32 .")
    ann.client.publish("plant/3/reading", reading("Temperature_Sensor", 33))
    wait_for(lambda: sorted(values(ann, "ann/hot", "c")) == ["31.5", "32", "33"], "a match of each site")
    assert {"room": {"type": "uri", "value": "http://example.org/room1"},
            "c": {"type": "literal", "value": "31.5", "datatype": "http://www.w3.org/2001/XMLSchema#decimal"}
            } in [result["rows"][0] for result in results(ann, "ann/hot")]
    wait_for(lambda: ann.status("ann/hot").get("unreadable") == 1, "the count of what was unreadable")
    assert ann.status("ann/hot")["problem"].startswith("plant/1/door: it is neither JSON nor Turtle")

    def sum_becomes(total):
        wait_for(lambda: values(ann, "ann/sum", "sum")[-3:] == [total] * 3, f"three windows of {total}")

    for client in far, near, ann.client:
        client.publish("plant/1/raw", '{"v": 2}')
    sum_becomes("6")
    mesh.routers["c"].reload()
    mesh.routers["c"].wait_for_log("reloaded")
    far.publish("plant/1/raw", '{"v": 1}')
    sum_becomes("7")
    closes = [result["close"] for result in results(ann, "ann/sum")
              if result["rows"][0]["sum"]["value"] != "0"]
    assert closes == list(range(closes[0], closes[-1] + 1, 200))
    window = next(message for message in ann.client.messages if message.topic == "kbn/match/ann/sum")
    assert window.qos == 1 and window.properties.UserProperty == [("partial", "true")]

    probe = "brick:Probe rdfs:subClassOf brick:Temperature_Sensor ."
    (mesh.folder / "plant.ttl").write_text(ONTOLOGY + probe)
    mesh.routers["c"].kill()
    far.publish("plant/4/reading", reading("Probe", 34))
    mesh.start_router("c")
    wait_for(lambda: "34" in values(ann, "ann/hot", "c"), "what was published meanwhile")


def test_a_message_counts_in_the_window_of_the_time_that_it_states(sites):
    mesh = mapped(sites, "ab").start()
    ann, source = Subscriber(mesh, "b"), mesh.client("a")
    start(ann, "ann/v", f"SELECT ?v {FROM} [RANGE 1m] {{ ?m field:v ?v }}", "plant/timed/#", lateness="1h")
    stated = int(time.time() * 1000) - 3600_000 + 5000
    for value, at in (2, stated + 1), (1, stated), (0, "2020-01-01T00:00:00Z"):
        source.publish("plant/timed/1", json.dumps({"v": value, "at": at}))
    wait_for(lambda: values(ann, "ann/v", "v") == ["1", "2"], "both, in the order of their times")
    assert [result["time"] for result in results(ann, "ann/v")] == [stated, stated + 1]
    wait_for(lambda: ann.status("ann/v").get("late") == 1, "the count of late messages")


def test_a_result_that_the_broker_refuses_is_set_aside_and_the_next_ones_come(sites):
    mesh = knowing(sites, "ab")
    mesh.start_broker("b", "allow_anonymous true\nmax_packet_size 3000")
    mesh.start()
    ann, source = Subscriber(mesh, "b"), mesh.client("a")
    start(ann, "ann/v", f"SELECT ?v {FROM} [RANGE 1m] {{ ?m field:v ?v }}")
    for value in 1, list(range(100)), 2:
        source.publish("plant/1", json.dumps({"v": value}))
    wait_for(lambda: values(ann, "ann/v", "v") == ["1", "2"], "the small results")
    mesh.routers["b"].wait_for_log("on kbn/match/ann/v was set aside")
    aside = json.loads((mesh.folder / "b/set-aside.jsonl").read_text())
    assert len(json.loads(base64.b64decode(aside["payload"]))["rows"]) == 100


def test_a_bad_query_is_refused_and_one_that_outgrows_its_bound_raises_an_alert(sites, aggregator):
    mesh = mapped(sites, "ab")
    mesh.topics["b"], mesh.aggregator = "plant/#", aggregator
    mesh.start()
    bob, source, plain = Subscriber(mesh, "b"), mesh.client("a"), mesh.client("b", "plant/#")
    for request, cause in [
            ({"query": HOT.replace("brick:", "brik:")}, "query: line 2, column 14: the prefix of brik:"),
            ({"query": "CONSTRUCT { ?s ?p ?o } WHERE { ?s ?p ?o }"}, "query: line 1, column 1: "),
            ({"query": ""}, "query: line 1, column 1: "),
            ({"query": "SELECT * { ?s ?p ?o }"}, "it has no window"),
            ({"query": f"SELECT * {FROM} [RANGE 1s STEP 1ms] {{ ?s ?p ?o }}"}, "100ms or more"),
            ({"query": HOT, "where": "a = 1"}, "either"),
            ({"query": HOT, "lateness": "2h"}, "lateness: write 0 to 1h"),
            ({"lateness": "1s"}, "only a query")]:
        status = bob.ask("bob/q", {"topic": "plant/#", **request})
        assert status["state"] == "refused" and cause in status["error"], (request, status)

    def alerts():
        return [(alert["rule"], alert.get("broker"))
                for alert in aggregator.alerts()]

    start(bob, "bob/q", f"ASK {FROM} [RANGE 1h STEP 1h] {{ ?a field:v ?b . ?c field:v ?d }}")
    sent = [json.dumps({"v": number}) for number in range(300)]
    for payload in sent:
        source.paho.publish("plant/1", payload, 1)
    wait_for(lambda: bob.status("bob/q")["state"] == "stopped", "the query to stop")
    assert "memory bound of 1 MiB" in bob.status("bob/q")["error"]
    wait_for(lambda: plain.payloads() == sent, "all that was forwarded")
    wait_for(lambda: ("query-stopped", "b") in alerts(), "the alert")
    wait_for(lambda: "memory bound of 1 MiB" in aggregator.get("/subscriptions").text, "the cause")
    assert "ASK FROM STREAM" in aggregator.get("/subscriptions", format="csv").text
    bob.ask("bob/q", "")
    wait_for(lambda: ("query-stopped", "b") not in alerts(), "the alert to end")
