"""What a report says of its own broker reaches the document, history, charts, roles, /metrics and exports."""
import csv
import io

import pytest

from harness import report, run, wait_for
from web import make_token, page

VALUES = {"service": "up", "clients": 12, "queued": 40, "cpu_pct": 7.5, "x_load": 3}


def history(aggregator, broker, **options):
    return aggregator.get("/api/v1/history", broker=broker, **options)


@pytest.fixture
def reported(aggregator):
    aggregator.report("a", {"to": "b", "rtt_ms": 5}, **VALUES)
    aggregator.report("b", {"to": "a", "rtt_ms": 5}, service="down", service_reason="<b>it hangs</b>",
                      service_problem="no login", queued=9)
    return aggregator


def test_values_reach_every_reader(reported):
    a = reported.get("/api/v1/network").xml.find("broker")
    assert {name: a.get(name) for name in VALUES} == {name: str(value) for name, value in VALUES.items()}
    metrics = reported.get("/metrics").text.splitlines()
    assert {'kbn_broker_service_up{broker="a"} 1', 'kbn_broker_service_up{broker="b"} 0',
            'kbn_broker_cpu_ratio{broker="a"} 0.075', 'kbn_broker_custom{broker="a",metric="x_load"} 3'
            } <= set(metrics)
    sample, = history(reported, "a").xml
    assert {name: sample.get(name) for name in VALUES} == {name: a.get(name) for name in VALUES}
    assert reported.get("/api/v1/history", **{"from": "a", "to": "a"}).status == 404

    shown = page(reported, "/broker", name="a")
    assert shown.xpath("//figcaption/b/text()") == ["Queued", "Clients", "Host", "x_load"]
    assert shown.xpath("normalize-space(//dt[. = 'CPU']/../dd)") == "7.5 %"
    assert reported.get("/" + shown.xpath("//a[@download = 'history.csv']/@href")[0]).text.startswith(
        "time,service,clients")
    text = page(reported, "/broker", name="b").text_content()
    assert "Down: <b>it hangs</b>" in text and "Some values are missing: no login" in text

    def export(*options):
        printed = run("kbnctl", "export", "--data", reported.data, *options).stdout
        return list(csv.DictReader(io.StringIO(printed)))

    assert [(row["from"], row["to"]) for row in export()] == [("a", "b"), ("b", "a")]
    assert [(row["broker"], row["service"], row["queued"]) for row in export("--brokers")] == [
        ("a", "up", "40"), ("b", "down", "9")]
    tried = reported.kbnctl("rules", "backtest", "--when", "//broker[@queued > 10]", "--format", "xml").stdout
    assert "queued is 40" in tried and "queued is 9" not in tried


def test_a_limited_account_sees_only_its_part(reported):
    token = make_token(reported, "few", "viewer", brokers="a", metrics="clients")
    for path, query in [("/api/v1/network", {}), ("/metrics", {}), ("/api/v1/history", {"broker": "a"}),
                        ("/broker", {"name": "a", "format": "xml"}), ("/broker", {"name": "a"})]:
        text = reported.get(path, token=token, **query).text
        assert "clients" in text.lower(), path
        assert not [word for word in ("queued", "cpu", "x_load", "hangs") if word in text.lower()], path
    hidden, missing = history(reported, "b", token=token), history(reported, "c")
    assert hidden.status == missing.status == 404
    assert hidden.text.replace("b&quot;", "c&quot;").replace('b"', 'c"') == missing.text
    reported.report("a", service="up", dropped_per_s=5)
    wait_for(lambda: "broker-dropping" in reported.get("/api/v1/alerts").text, "the alert")
    assert "broker-dropping" not in reported.get("/api/v1/alerts", token=token).text


@pytest.mark.parametrize("attributes, error", [
    ({"service": "hung"}, "is not up, down or unknown"),
    ({"cpu_pct": 101}, "cpu_pct: 101 is over 100"),
    ({"clients": "many"}, "is not a number"),
    ({f"x_{n}": 1 for n in range(17)}, "a broker can have at most 16 custom metrics")])
def test_bad_values_are_refused(aggregator, attributes, error):
    answer = aggregator.post_report(report("a", **attributes))
    assert answer.status == 400 and error in answer.text


@pytest.mark.parametrize("line, error", [
    ("label.service = billing", "choose another name, such as site_service"),
    ("label.clients = many", "such as site_clients"),
    ("[rule r]\nwhen = //broker[@service = 'hung']", "it is 'up' or 'down'"),
    ("[rule r]\nwhen = //link[@queued > 5]", "write ../@queued")])
def test_the_mesh_file_cannot_mistake_them(tmp_path, line, error):
    (tmp_path / "mesh.conf").write_text(f"[broker a]\nhost = a\n{line}\n")
    checked = run("kbnctl", "check", "--config", tmp_path / "mesh.conf", expect=2)
    assert error in checked.stdout + checked.stderr


def test_an_account_with_no_metric_of_links_can_open_every_page(reported):
    token = make_token(reported, "few", "viewer", metrics="clients")
    reported.report("a", {"to": "b", "rtt_ms": 987}, **VALUES)
    for path in ("/", "/links", "/map", "/matrix", "/brokers", "/link?from=a&to=b", "/broker?name=a"):
        text = page(reported, path, token=token).text_content()
        assert "there is no metric" not in text and "987" not in text, path
