"""Streams are captured, fed, formatted and compared with kbn-bench's parts."""
import json
import subprocess
import time

import pytest
from lxml import etree
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from harness import BIN, PATIENCE, ROOT, run, shared_data, wait_for

TRIPLES = ("\ufeff# a comment\r\n5000 <urn:a> <urn:p> <urn:b> .\r\n\r\n"
           "5000\t<urn:a> <urn:p> \"x\" .\n5400 <urn:c> <urn:p> <urn:d> .")


def bench(*arguments, **options):
    return run("kbn-bench", *arguments, **options)


def records(text):
    return [(int(line.split(" ")[0]), line.split(" ", 1)[1]) for line in text.splitlines() if line[0] != "#"]


@pytest.mark.parametrize("pace, least_seconds", [([], 0.4), (["--speed", 4], 0.1), (["--rate", 10], 0.2)])
def test_a_feed_is_never_early(pace, least_seconds):
    began = time.monotonic()
    assert [stamp for stamp, _ in records(bench("feed", "--from-zero", *pace, input=TRIPLES).stdout)
            ] == [0, 0, 400]
    assert time.monotonic() - began >= least_seconds


def test_a_carriage_return_ends_a_comment(tmp_path):
    (tmp_path / "all.rq").write_text("SELECT ?s { ?s ?p ?o }")
    stream = "# one triple\r5 <urn:a> <urn:p> <urn:b> .\r"
    assert "urn:a" in bench("feed", input=stream).stdout
    assert "urn:a" in run("kbnctl", "stream", tmp_path / "all.rq", "--range", "1s", input=stream).stdout


def test_a_bad_line_is_named_and_the_rest_is_fed():
    done = bench("feed", "--speed", "max", input="soon <urn:a>\n7\n9 {}\n", expect=1)
    assert done.stdout == "9 {}\n" and "input:1:" in done.stderr and "bad lines: 2" in done.stderr
    assert "version" in bench("feed", input="# kbn stream 2\n9 {}\n", expect=1).stderr


def test_messages_go_from_one_broker_to_another_as_they_were(sites, spawn):
    mesh = sites("ab")
    for name in "ab":
        mesh.start_broker(name)
    urls = {name: f"mqtt://127.0.0.1:{mesh.ports[name]}" for name in "ab"}
    capture = spawn([BIN / "kbn-bench", "capture", "mqtt", urls["a"], "--topic", "plant/#", "--count", "3"])
    capture.wait_for_log("capturing")
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("unit", "°C")
    sender, receiver = mesh.client("a"), mesh.client("b", "#")
    payloads = ['{"a":\n"é"}'.encode(), b"\0\xff", b""]
    for payload in payloads:
        sender.publish("plant/1", payload, properties=properties)
    assert capture.child.wait(PATIENCE) == 0
    bench("feed", "--to", urls["b"], input=capture.output())
    bench("feed", "--to", urls["b"], "--topic", "rdf", "--speed", "max", input=TRIPLES)
    wait_for(lambda: len(receiver.messages) == 5, "the messages")
    assert [(message.topic, message.payload, message.properties.UserProperty)
            for message in receiver.messages[:3]] == [
                ("plant/1", each, [("unit", "°C")]) for each in payloads]
    assert [message.payload.count(b"\n") for message in receiver.messages[3:]] == [2, 1]
    assert "--topic" in bench("feed", "--to", urls["b"], "--speed", "max", input=TRIPLES, expect=1).stderr


def test_an_incident_is_captured_and_replayed_against_a_new_rule(start_aggregator, spawn):
    lived, trial = start_aggregator(), start_aggregator("[rule spike]\nwhen = //link[@rtt_ms > 100]\n")
    for rtt in 10, 300, 12:
        lived.report("a & b", {
            "to": "c",
            "rtt_ms": rtt,
            "x_depth": -1}, {
                "to": "c",
                "name": "lte",
                "rtt_ms": 50})
    lived.report("other", {"to": "c", "rtt_ms": 999})
    incident = bench("capture", "reports", lived.url, "--token-file", lived.token_path, "--broker",
                     "a & b").stdout
    assert len(records(incident)) == 3
    for options, cause in [(("--broker", "other", "--broker", "a"), 'no broker "a"'),
                           (("--start", "2h", "--end", "1h"), "history has no report from")]:
        assert cause in bench("capture", "reports", lived.url, "--token-file", lived.token_path, *options,
                              expect=1).stderr
    access = "--token-file", trial.token_path
    capture = spawn([BIN / "kbn-bench", "capture", "events", trial.url, *access])
    capture.wait_for_log("capturing")
    bench("feed", "--to", trial.url, *access, "--speed", 10, input=incident)
    wait_for(lambda: "resolved" in capture.output(), "the alert to end")
    assert capture.stop() == 0
    events = [json.loads(record) for _, record in records(capture.output())]
    assert [(event["data"]["rule"], event["data"]["from"], event["data"]["state"]) for event in events
            if event["event"] == "alert"] == [("spike", "a & b", "firing"), ("spike", "a & b", "resolved")]
    assert trial.get("/api/v1/network").xml.xpath("//link/@x_depth | //link[@name]/@rtt_ms") == ["-1", "50"]
    assert "token" in bench("feed", "--to", trial.url, "--token-file", lived.token_path, input=incident,
                            expect=1).stderr


def test_reports_of_one_millisecond_are_captured_as_they_were_sent(aggregator):
    moment = time.strftime("%FT%TZ", time.gmtime(time.time() - 60))
    for rtt in 10, 300, 12:
        for broker in "ab":
            aggregator.report(broker, {"to": "c", "rtt_ms": rtt}, {"to": "d", "rtt_ms": rtt + 1}, time=moment)
    incident = bench("capture", "reports", aggregator.url, "--token-file", aggregator.token_path).stdout
    captured = [etree.fromstring(record).xpath("@broker | link/@rtt_ms") for _, record in records(incident)]
    assert captured == [[broker, str(rtt), str(rtt + 1)] for rtt in (10, 300, 12) for broker in "ab"]


def test_results_that_mean_the_same_compare_equal_and_a_difference_is_shown(tmp_path):
    def write(name, *numbers):
        rows = [
            dict(
                sorted({
                    "s": {
                        "type": "uri",
                        "value": "urn:a"},
                    "n": {
                        "type": "literal",
                        "value": value,
                        "datatype": "http://www.w3.org/2001/XMLSchema#" + kind}}.items(),
                       reverse=name == "same")) for value, kind in numbers]
        (tmp_path / name).write_text(bench("format", input=json.dumps({"close": 9, "rows": rows})).stdout)
        return tmp_path / name

    oracle = write("oracle", ("1", "integer"), ("1", "integer"), ("0.333333333333333333", "decimal"))
    bench("compare", oracle, write("same", ("3.333333333333E-1", "double"), ("1.0", "decimal"),
                                   ("+01", "int")))
    shown = bench("compare", oracle, write("other", ("1", "integer"), ("1", "string")), expect=1).stdout
    assert "missing: 9\t?n=1\t" in shown and 'extra: 9\t?n="1"\t' in shown and "2 missing, 1 extra" in shown
    assert "result 2" in bench("format", input='{"rows":[]}\n{"rows":', expect=1).stderr


def test_our_engine_has_every_feature_of_the_suite_as_the_oracle_does():
    table = subprocess.run([ROOT / "bench/features.py", "kbn"], check=True, stdout=subprocess.PIPE,
                           text=True).stdout
    rows = [line.split("|") for line in table.splitlines()[2:]]
    assert len(rows) == len(list(ROOT.glob("bench/suite/*.rq")))
    assert all(int(row[2]) > 0 and row[3] == " same " for row in rows), table


@pytest.mark.parametrize("engine, suffix", [("clips", "clp"), ("rdflib", "rq")])
def test_each_peers_wrapper_answers_as_ours_does(tmp_path, engine, suffix):
    stream = '0 <urn:a> <http://kr.tuwien.ac.at/dhsr/hasArrived> "say \\"é\\", (b)"@en-GB .\n'
    for name, query in (engine, f"pattern.{suffix}"), ("kbn", "pattern.rq"):
        done = subprocess.run([
            ROOT / f"bench/engines/with_{name}.py", ROOT / "bench/suite" / query, "--range", "5ms", "--step",
            "5ms"], input=stream, text=True, check=True, stdout=subprocess.PIPE)
        assert bench("format",
                     input=done.stdout).stdout == '5\t?call=<urn:a>\t?time="say \\"é\\", (b)"@en-gb\n'


def test_our_windows_equal_those_that_csrbench_recorded_of_sparqlstream(tmp_path):
    data = shared_data("streams", "csrbench")
    stream = bench("convert", "--every", "1s", *sorted(data.glob("data/*.ttl"))).stdout
    ours = run("kbnctl", "stream", data / "q2.rq", "--range", "1s", "--step", "1s", input=stream).stdout
    (tmp_path / "ours").write_text(bench("format", input=ours).stdout)
    for engine, code in ("sparqlstream", 0), ("cqels", 1):
        (tmp_path / engine).write_text(bench("format", data / f"recorded/{engine}-answer-2.json").stdout)
        bench("compare", tmp_path / "ours", tmp_path / engine, expect=code)
