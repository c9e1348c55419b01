"""Availability through the API, the page and kbnctl, and the labels that reach exports and /metrics."""
import contextlib
import csv
import io
import sqlite3
from datetime import datetime, timedelta, timezone

import pytest
from lxml import etree

from harness import report, run, wait_for
from web import make_token, page

FORMULA = '=HYPERLINK("x"), <b>'
MESH = f"""[aggregator]
stock_rules = off
[broker hub]
host = hub.invalid
label.role = hub
[broker mill]
host = mill.invalid
label.role = factory
label.job = secret-recipes
[broker farm]
host = farm.invalid
label.role = factory
[link hub -> mill]
label.provider = acme
label.outages = few
[link mill -> hub]
label.provider = acme
[link hub -> farm]
label.provider = {FORMULA}
"""
# This is in last month, and so long ago that only summaries are kept.
START = (datetime.now(timezone.utc).replace(day=1) - timedelta(days=20)).replace(
    hour=0, minute=0, second=0, microsecond=0)


def at(second):
    return (START + timedelta(seconds=second)).strftime("%Y-%m-%dT%H:%M:%S.000Z")


RANGE = {"start": at(0), "end": at(1000)}


def post(aggregator, site, seconds, links_at):
    reports = (report(site, *links_at(second), time=at(second), interval_ms=1000, run=site, seq=second + 1)
               for second in seconds)
    assert aggregator.post_report(f"<reports>{''.join(reports)}</reports>").status == 204


def link_to(far, is_up=True, rtt_ms=20):
    return {"to": far, **({"rtt_ms": rtt_ms, "loss_pct": 2} if is_up else {"state": "down", "loss_pct": 100})}


def ask(aggregator, **options):
    answer = aggregator.get("/api/v1/availability", **{**RANGE, **options}).xml
    return {row.get("value") or f"{row.get('from')}>{row.get('to')}": dict(row.attrib) for row in answer}


def figures(row, *names):
    return [float(row[name]) for name in names or ("up_pct", "unknown_pct", "outages")]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def count(aggregator, where):
    with contextlib.closing(sqlite3.connect(f"file:{aggregator.data}/store.db?mode=ro", uri=True)) as store:
        return store.execute(f"SELECT count(*) FROM {where}").fetchone()[0]


def reload(aggregator, mesh):
    before = aggregator.process.log().count("reloaded")
    aggregator.mesh_path.write_text(mesh)
    aggregator.process.reload()
    wait_for(lambda: aggregator.process.log().count("reloaded") > before, "the reload")


@pytest.fixture
def network(start_aggregator):
    """The mill has no power for 100 s, and the farm's monitor is stopped for 200 s."""
    aggregator = start_aggregator(MESH)
    post(aggregator, "hub", range(1000), lambda second: [
        link_to("mill", not 300 <= second < 400), link_to("farm", rtt_ms=50 if second % 10 else 150),
        {"to": "sensor", "kind": "client"}])
    post(aggregator, "mill", [*range(300), *range(400, 1000)], lambda _: [link_to("hub")])
    post(aggregator, "farm", [*range(500), *range(700, 1000)], lambda _: [link_to("hub")])
    return aggregator


def test_figures_by_link_are_the_same_from_summaries_alone_and_after_a_crash(network):
    first = ask(network)
    assert {name: figures(row) for name, row in first.items()} == {
        "farm>hub": [100, 20, 0], "hub>farm": [100, 0, 0], "hub>mill": [90, 0, 1], "mill>hub": [90, 0, 1]}
    assert figures(first["hub>farm"], "rtt_p50_ms", "rtt_p95_ms", "loss_pct") == [50, 150, 2]
    assert {name: value for name, value in first["hub>mill"].items() if not value[0].isdigit()} == {
        "from": "hub", "to": "mill", "provider": "acme", "label.outages": "few", "from.role": "hub",
        "to.role": "factory", "to.job": "secret-recipes"}
    reload(network, MESH.replace("[aggregator]", "[aggregator]\nkeep_samples = 1s"))
    for table in "journal WHERE kind = 0", "chunks WHERE NOT summarised":
        wait_for(lambda: not count(network, table), "the samples to expire")
    network.process.kill()
    network.start()
    assert ask(network) == first


def test_a_spool_that_comes_late_and_twice_fills_the_unknown_time_and_can_clear_a_site(network):
    for _ in range(2):
        post(network, "farm", range(699, 499, -1), lambda second: [link_to("hub", second >= 537)])
        post(network, "mill", range(300, 400), lambda _: [link_to("hub")])
    rows = ask(network)
    assert (figures(rows["farm>hub"]), figures(rows["mill>hub"])) == ([96.3, 0, 1], [100, 0, 0])
    assert figures(ask(network, start=at(400), end=at(700))["farm>hub"]) == [87.667, 0, 1]


def test_groups_by_a_links_label_or_its_sites(network):
    def groups(by):
        rows = ask(network, by=by)
        return {value: figures(row, "links", "up_pct", "outages") for value, row in rows.items()}
    assert groups("Provider") == {"acme": [2, 90, 2], FORMULA: [1, 100, 0]}
    assert groups("role") == groups("from.role") == {"hub": [2, 95, 1], "factory": [2, 94.444, 1]}
    assert groups("to.role") == {"factory": [2, 95, 1], "hub": [2, 94.444, 1]}
    assert groups("outages") == {"few": [1, 90, 1]} and list(groups("to")) == ["farm", "hub", "mill"]
    answer = network.get("/api/v1/availability", by="provider", format="json", **RANGE).json
    assert answer["unlabelled"] == 1 and len(answer["groups"]) == 2
    table = rows_of(network.get("/api/v1/availability", by="provider", format="csv", **RANGE).text)
    assert [(row["value"], row["up_pct"]) for row in table] == [(f"'{FORMULA}", "100"), ("acme", "90")]
    assert list(ask(network, from_="hub", to="mill")) == ["hub>mill"]
    assert figures(ask(network, from_="mill")["mill>hub"]) == [90, 0, 1], "the filter hides no evidence"


@pytest.mark.parametrize("query, cause", [
    ({"by": "provder", **RANGE}, 'did you mean "provider"'),
    ({"by": "colour", **RANGE}, "set it in the mesh file"),
    ({"month": "2026-13"}, "is not a month"), ({"month": "9000-01"}, "lies in the future"),
    ({"month": "last", "start": at(0)}, "either a month"),
    ({"start": at(9), "end": at(0)}, "a range must end")])
def test_a_bad_question_names_its_cause(network, query, cause):
    answer = network.get("/api/v1/availability", **query)
    assert answer.status == 400 and cause in etree.fromstring(answer.body).get("message")


def test_a_limited_account_learns_nothing_of_hidden_links_labels_or_metrics(network):
    token = make_token(network, "mill", "viewer", brokers="mill", metrics="loss_pct")
    (name, row), = ask(network, token=token).items()
    assert (name, figures(row), row["loss_pct"]) == ("mill>hub", [100, 10, 0], "2"), "the hub's is hidden"
    assert not [name for name in row if name.startswith(("rtt_", "to."))]
    assert figures(ask(network, token=token, by="provider")["acme"], "links", "up_pct") == [1, 100]
    assert ask(network, token=token, by="to.role") == ask(network, token=token, by="colour") == {}
    assert ask(network, token=token, from_="hub") == ask(network, token=token, outages="true") == {}
    token = make_token(network, "hub", "viewer", brokers="hub")
    for path in ("/api/v1/availability", "/availability", "/availability?format=xml", "/metrics",
                 "/api/v1/history?from=hub&to=mill&format=csv"):
        text = network.get(path, token=token, **RANGE).text
        assert "acme" in text and "secret" not in text and "factory" not in text, path


def test_a_renamed_site_has_one_row_and_a_removed_one_keeps_its_labels(network):
    renamed = MESH.replace("[broker mill]", "[broker works]\nformerly = mill")
    renamed = renamed.replace("-> mill", "-> works").replace("mill ->", "works ->")
    reload(network, renamed[:renamed.index("[link hub -> farm]")].replace(
        "[broker farm]\nhost = farm.invalid\nlabel.role = factory\n", ""))
    post(network, "hub", range(1000, 2000), lambda _: [link_to("works")])
    post(network, "works", range(1000, 2000), lambda _: [link_to("hub")])
    for _ in "as it runs", "after a restart":
        rows = ask(network, end=at(2000))
        assert {name: figures(row) for name, row in rows.items()} == {
            "farm>hub": [100, 60, 0], "hub>farm": [100, 50, 0],
            "hub>works": [95, 0, 1], "works>hub": [95, 0, 1]}
        assert (rows["hub>farm"]["provider"], rows["works>hub"]["provider"]) == (FORMULA, "acme")
        assert list(ask(network, start=at(1000), end=at(2000))) == ["hub>works", "works>hub"]
        assert network.process.stop() == 0
        network.start()


def test_a_link_to_a_planned_site_is_not_down_before_that_has_reported(start_aggregator):
    aggregator = start_aggregator(MESH.replace("[broker mill]", "[broker mill]\nplanned = on"))
    post(aggregator, "hub", range(1000), lambda second: [link_to("mill", 502 <= second < 950)])
    assert figures(ask(aggregator)["hub>mill"], "unknown_s", "outages") == [552, 0]
    post(aggregator, "mill", range(500, 1000), lambda _: [link_to("hub")])
    assert figures(ask(aggregator)["hub>mill"], "unknown_s", "down_s", "outages") == [502, 50, 1]


def test_the_page_leads_to_last_month_and_lists_its_outages(network):
    address, = page(network, "/availability", by="provider").xpath("//a[. = 'Last month']/@href")
    html = page(network, f"/{address}")
    assert html.xpath("string(//h1)") == f"Availability in {START:%B %Y}"
    assert html.xpath("//*[@class = 'of-availability']//td[1]/span/text()") == ["acme", FORMULA]
    rows = html.xpath("//*[@class = 'of-outages']/tbody/tr")
    outages = [[cell.text_content() for cell in row] for row in rows]
    began, ended = (f"{START + timedelta(seconds=second):%Y-%m-%d %H:%M:%S} UTC" for second in (300, 400))
    assert outages == [["hub → mill", began, ended, "1 min 40 s"],
                       ["mill → hub mill was cut off", began, ended, "1 min 40 s"]]
    listed = rows_of(network.get("/" + html.xpath("//a[@download = 'outages.csv']/@href")[0]).text)
    assert [(row["from"], row["start"], row["down_s"], row["site_silent"]) for row in listed] == [
        ("hub", at(300), "100", ""), ("mill", at(300), "100", "true")]
    table = rows_of(network.get("/availability", format="csv", q="hyperlink", **RANGE).text)
    assert [(row["to"], row["provider"]) for row in table] == [("farm", f"'{FORMULA}")]


def test_kbnctl(network):
    times = "--start", at(0), "--end", at(1000)
    lines = [*map(str.split, network.kbnctl("availability", *times, "--by", "role").stdout.splitlines())]
    assert lines[0][:3] == ["GROUP", "LINKS", "UP"] and lines[1][:5] == ["factory", "2", "94.444", "10", "1"]
    assert "1 min 40 s" in network.kbnctl("availability", "--month", "last", "--outages").stdout
    assert "left out: 1" in network.kbnctl("availability", *times, "--by", "provider").stderr
    assert network.kbnctl("availability", *times, "--format", "csv").stdout == network.get(
        "/api/v1/availability", format="csv", **RANGE).text
    refusal = network.kbnctl("availability", *times, "--by", "rol", "--format", "csv", expect=1)
    assert "did you mean" in refusal.stderr
    assert "--start" in network.kbnctl("availability", "--start", "soon", expect=2).stderr


def test_labels_reach_exports_backups_and_metrics(network, tmp_path):
    run("kbnctl", "backup", "--data", network.data, tmp_path / "backup.db")
    exported = rows_of(run("kbnctl", "export", "--data", tmp_path / "backup.db", "--step", "1h").stdout)
    assert {(row["from"], row["to"]): (row["provider"], row["from.role"], row["to.role"])
            for row in exported} == {
        ("farm", "hub"): ("", "factory", "hub"), ("hub", "farm"): (f"'{FORMULA}", "hub", "factory"),
        ("hub", "mill"): ("acme", "hub", "factory"), ("hub", "sensor"): ("", "hub", ""),
        ("mill", "hub"): ("acme", "factory", "hub")}
    as_xml = run("kbnctl", "export", "--data", network.data, "--to", "farm", "--format", "xml").stdout
    assert set(etree.fromstring(as_xml.encode()).xpath("sample/@provider")) == {FORMULA}
    history = rows_of(network.get("/api/v1/history", from_="hub", to="mill", format="csv", **RANGE).text)
    assert {(row["provider"], row["to.role"]) for row in history} == {("acme", "factory")}
    metrics = network.get("/metrics").text.splitlines()
    assert 'kbn_link_info{from="hub",to="mill",provider="acme",outages="few"} 1' in metrics
    assert 'kbn_link_info{from="hub",to="farm",provider="=HYPERLINK(\\"x\\"), <b>"} 1' in metrics
    assert 'kbn_broker_info{broker="mill",role="factory",label_job="secret-recipes"} 1' in metrics
