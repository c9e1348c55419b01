"""Where are my messages? The backlog, dead letters and traces, by kbnctl and in the portal."""
import base64
import json
import shutil

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from harness import ROOT, run, wait_for
from losing import await_alert
from web import make_token, page

OPEN_ACL = "topic readwrite plant/#\ntopic readwrite kbn/#\n"


def backlog(aggregator, **options):
    return aggregator.get("/api/v1/backlog", format="json", **options).json["queues"]


def dead_letters(folder, *arguments, **options):
    return run("kbnctl", "dead-letters", *arguments, "--data", folder, **options)


def listed(folder):
    return json.loads(dead_letters(folder, "list", "--format", "json").stdout)["messages"]


def test_500_messages_wait_for_a_site_two_hops_away_and_a_tracer_finds_the_break(sites, start_aggregator):
    mesh = sites("ab bc")
    mesh.aggregator = aggregator = start_aggregator()
    mesh.topics = {"a": "up/#", "b": "none/#"}
    mesh.start()
    at_a, at_c = mesh.client("a"), mesh.client("c", "plant/#")
    at_a.publish("plant/x", "first")
    at_c.expect("first")

    def trace(*arguments, **options):
        return run("kbnctl", "trace", "--config", mesh.mesh_path, *arguments, **options)

    hops = json.loads(trace("a", "c", "--format", "json").stdout)["hops"]
    assert [(hop["site"], hop["outcome"], "wait_ms" in hop, "delay_ms" in hop) for hop in hops] == [
        ("a", "passed", True, True), ("b", "passed", True, True), ("c", "arrived", False, False)]
    assert 'did you mean "c"' in trace("a", "cc", expect=2).stderr

    wait_for(lambda: (told := mesh.status("a")).get("accepted") and not told["log_bytes"], "c's ack")
    mesh.routers["c"].stop()
    wait_for(lambda: mesh.link("b", "c").get("state") == "down", "the link's end")
    for number in range(500):
        at_a.paho.publish("plant/x", f"{number:0100}", 1)

    def waiting(least_s):
        return next((each for each in backlog(aggregator) if each["state"] == "no-route"
                     and each["messages"] == 500 and each["oldest_s"] >= least_s), None)

    queue = wait_for(lambda: waiting(1), "the backlog")
    assert (queue["from"], queue["to"]) == ("a", "c") and 50000 <= queue["bytes"] < 70000
    assert mesh.link("a", "b")["queued"] == 0
    assert 'kbn_backlog_messages{from="a",to="c"} 500\n' in aggregator.get("/metrics").text
    assert aggregator.kbnctl("backlog").stdout.splitlines()[1].split()[:3] == ["a", "c", "500"]
    stopped = "It stopped at b, whose link to c is down."
    assert stopped in trace("a", "c", expect=1).stdout
    wait_for(lambda: stopped in page(aggregator, "/messages").text_content(), "the trace in the portal")

    started_ms = mesh.status("a")["started_ms"]
    mesh.routers["a"].kill()
    mesh.start_router("a")
    wait_for(lambda: mesh.status("a")["started_ms"] != started_ms, "the new run")
    assert wait_for(lambda: waiting(1), "the backlog again")["oldest_s"] >= queue["oldest_s"]
    assert waiting(1)["bytes"] == queue["bytes"]
    mesh.start_router("c")
    at_c.expect(f"{499:0100}")
    wait_for(lambda: not backlog(aggregator), "an empty backlog")


def test_dead_letters_are_kept_until_they_are_resent_whole(sites, start_aggregator, tmp_path):
    mesh = sites("ab")
    mesh.aggregator = aggregator = start_aggregator()
    (acl := tmp_path / "acl").write_text(OPEN_ACL.replace("readwrite plant/#", "read plant/#")
                                         + "topic write plant/open/#\n")
    mesh.start_broker("b", f"allow_anonymous true\nacl_file {acl}")
    mesh.start()
    folder, at_a, at_b = mesh.data("b"), mesh.client("a", "plant/#"), mesh.client("b", "plant/#")
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty, properties.CorrelationData = [("k", "1"), ("k", "2")], b"\0\xff"
    properties.MessageExpiryInterval = 5000
    secret = b"secret" + bytes(range(256))
    at_a.publish("plant/whole", secret, 2, retain=True, properties=properties)
    for topic in "plant/empty", "plant/junk":
        at_a.publish(topic, "")
    letters = wait_for(lambda: len(found := listed(folder)) == 3 and found, "three dead letters")
    assert {each["topic"]: each["bytes"] for each in letters} == {
        "plant/whole": 262, "plant/empty": 0, "plant/junk": 0}

    def shown(count):
        return f'kbn_router_dead_letters{{broker="b"}} {count}\n' in aggregator.get("/metrics").text

    wait_for(lambda: shown(3), "the count")
    wait_for(lambda: "dead-letters resend --broker b" in page(aggregator, "/messages").text_content(),
             "the page")
    told = aggregator.get("/api/v1/routers").text
    assert "plant/junk" in told and "secret" not in told and "c2VjcmV0" not in told
    assert dead_letters(folder, "resend", expect=1).stderr.count("the broker refuses it again") == 3
    assert listed(folder) == letters

    junk = next(each["id"] for each in letters if each["topic"] == "plant/junk")
    assert "--all" in dead_letters(folder, "discard", expect=2).stderr
    assert 'no dead letter "nope"' in dead_letters(folder, "discard", junk, "nope", expect=1).stderr
    assert "Discarded 1 message." in dead_letters(folder, "discard", junk).stdout
    wait_for(lambda: shown(2), "the lower count")

    acl.write_text(OPEN_ACL)
    mesh.brokers["b"].reload()
    mesh.brokers["b"].wait_for_log("Reloading config")
    assert "took 2 of 2" in dead_letters(folder, "resend").stdout
    at_b.publish("plant/open/end", "end")
    for client in at_a, at_b:
        wait_for(lambda: any(each.payload == b"end" for each in list(client.messages)), "the end")
        assert [each.topic for each in client.messages].count("plant/whole") == 1
    whole = next(each for each in at_b.messages if each.topic == "plant/whole")
    assert (whole.payload, whole.qos, whole.retain) == (secret, 2, True)
    assert whole.properties.UserProperty == [("k", "1"), ("k", "2")]
    assert whole.properties.CorrelationData == b"\0\xff"
    assert 4000 < whole.properties.MessageExpiryInterval <= 5000
    assert not list(folder.glob("set-aside*")) and not list(folder.glob("resend*"))
    wait_for(lambda: shown(0), "no dead letters")


def test_no_letter_is_lost_while_others_are_discarded(sites, tmp_path):
    mesh = sites("ab")
    (acl := tmp_path / "acl").write_text(OPEN_ACL.replace("readwrite plant/#", "read plant/#"))
    mesh.start_broker("b", f"allow_anonymous true\nacl_file {acl}")
    mesh.start()
    at_a, discarded = mesh.client("a"), 0

    def discard():
        nonlocal discarded
        discarded += int(dead_letters(mesh.data("b"), "discard", "--all").stdout.split()[1])
        return discarded

    for _ in range(10):
        for _ in range(50):
            at_a.paho.publish("plant/x", "refused", 1)
        discard()
    wait_for(lambda: discard() == 500, "all 500")


@pytest.mark.parametrize("fault, lost, words", [
    ("full", 3, "3 dead letters were dropped.*64 MiB"), ("unwritable", 1, "cannot be kept.*directory")])
def test_dead_letters_that_are_lost_are_counted_and_raise_an_alert(sites, start_aggregator, fault, lost,
                                                                   words):
    mesh = sites("ab")
    mesh.aggregator = start_aggregator(mesh.mesh())
    (folder := mesh.data("b")).mkdir()
    if fault == "full":
        line = (ROOT / "tests/fixtures/1/routers/b/set-aside.jsonl").read_text()
        (folder / "set-aside.jsonl.1").write_text(f"{line}{' ' * 99}\n{line}{line}")
        (folder / "set-aside.jsonl").write_text((" " * (1 << 20) + "\n") * 32)
    else:
        (folder / "set-aside.jsonl").mkdir()
    mesh.start_broker("b", "allow_anonymous true\nmax_packet_size 2000")
    mesh.start().client("a").publish("plant/large", "x" * 3000)
    mesh.routers["b"].wait_for_log("was set aside")
    wait_for(lambda: mesh.status("b").get("refused"), "the status")
    assert mesh.status("b")["overflowed"] == lost
    await_alert(mesh, "b", "router-overflow", words)


def test_what_the_release_has_set_aside_is_resent_even_behind_a_torn_line(sites):
    mesh = sites("ab")
    (folder := mesh.data("b")).mkdir()
    released = ROOT / "tests/fixtures/1/routers/b/set-aside.jsonl"
    shutil.copy(released, folder / "set-aside.jsonl.1")
    line = released.read_text()
    # The router refused this one of its own site for its size, and did not keep the payload.
    too_large = {"reason": "it is over 16 MiB, or over a quarter of log_size", "origin": "b", "payload": ""}
    own = json.dumps(json.loads(line) | too_large, separators=",:")
    (folder / "set-aside.jsonl").write_text(f"{line[:99]}{line}{own}\n")
    assert [each.get("topic") for each in listed(folder)] == [
        "plant/large", None, "plant/large", "plant/large"]
    mesh.start()
    at_b = mesh.client("b", "plant/#")
    done = dead_letters(folder, "resend", expect=1)
    assert "took 2 of 4" in done.stdout and "damaged" in done.stderr and "its publisher" in done.stderr
    wait_for(lambda: len(at_b.messages) == 2, "both")
    assert {each.payload for each in at_b.messages} == {base64.b64decode(json.loads(line)["payload"])}
    assert len(listed(folder)) == 2 and not (folder / "set-aside.jsonl.1").exists()


STATUS = """<router broker="mill" interval_ms="600000"><link to="hub"/>
<queue to="hub" messages="1" bytes="10" oldest_s="5"/>
<queue to="rival" messages="20" bytes="200" oldest_s="70" state="no-route"/>
<queue messages="300" bytes="3000" oldest_s="9"/>
<dead-letter-group origin="rival" count="4" first="2026-03-01T12:00:00Z" last="2026-03-01T13:00:00Z"
 topic="rival/&lt;b>plans" cause="Not authorized"/>
<trace time="2026-03-01T12:00:00Z" round_trip_ms="9">
<hop site="mill" outcome="passed" wait_ms="1" delay_ms="4"/>
<hop site="rival" outcome="arrived"/></trace></router>"""


def test_a_limited_account_learns_no_other_site_or_topic(aggregator):
    assert aggregator.request("POST", "/api/v1/routers", STATUS).status == 204
    assert "rival/<b>plans" in page(aggregator, "/messages").text_content()
    token = make_token(aggregator, "mill", "viewer", brokers="mill")
    queues = backlog(aggregator, token=token)
    assert [(each.get("to"), each["messages"], each["oldest_s"]) for each in queues] == [
        ("hub", 1, 5), (None, 320, 70)]
    for path in ("/messages", "/messages?format=xml", "/messages?format=csv", "/api/v1/routers", "/metrics",
                 "/broker?name=mill"):
        answer = aggregator.get(path, token=token)
        assert answer.status == 200 and "rival" not in answer.text, path
    assert aggregator.get("/api/v1/backlog", to="rival", token=token).status == 404
    assert 'kbn_router_dead_letters{broker="mill"} 4\n' in aggregator.get("/metrics", token=token).text
    assert not backlog(aggregator, token=make_token(aggregator, "rtt", "viewer", metrics="rtt_ms"))
    for child in '<queue to="a" messages="-1"/>', '<queue to="a"/>' * 2, '<trace><hop site="a"/></trace>':
        status = f'<router broker="x">{child}</router>'
        assert aggregator.request("POST", "/api/v1/routers", status).status == 400
