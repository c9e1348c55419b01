"""Has the built programs write a new set of stored files: make_fixtures.py tests/fixtures/NUMBER

Each part of a set is a folder with the files, and expected.json: what the programs that wrote them gave out.
Most are ended by SIGKILL, which leaves the most for a later release to read.
"""
import contextlib
import itertools
import json
import random
import shutil
import sqlite3
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from harness import Process, report, run, wait_for
from routers import Sites
from stored import URLS, Stage, described, two_sites
from subscribers import HOT, Subscriber, reading
from web import Visitor, make_token, page, submit

MADE = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
ODD = 'Zürich & "<x>"'
HOUR = {"interval_ms": 3600000}
STORE_MESH = f"""[aggregator]
stock_rules = off
keep_samples = 1d
[notify]
webhook = {URLS["hook"]}/
[broker a]
host = a.invalid
label.region = west
[rule slow]
when = //link[@rtt_ms > 100]
clear = @rtt_ms < 80
action = avoid
summary = {{@to}} takes {{@rtt_ms}} ms
[rule patient]
when = //broker[link/@rtt_ms > 100]
for = 1h
[pattern outage]
query = SELECT ?link FROM STREAM kbn:events [RANGE 1h] WHERE {{ ?event a kbn:LinkDown ; kbn:link ?link }}
"""
PORTLET = ('<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">'
           '<xsl:template match="/"><p><xsl:value-of select="count(//link)"/> links</p></xsl:template>'
           "</xsl:stylesheet>")


def noisy_links(chance):
    return [{"to": "meter", "kind": "client", "rtt_ms": round(chance.uniform(5, 50), 3), "sent": 10,
             "lost_out": chance.randrange(3), "x_heat": round(chance.uniform(-1e6, 1e6), 3)},
            {"to": ODD, "name": "lte", **({"rtt_ms": 7} if chance.random() < 0.8
                                          else {"state": "down", "reason": "no route"})}]


def post_history(aggregator, chance, ago, count):
    times = (MADE - ago + timedelta(seconds=10 * i) for i in range(count))
    filler = [{"to": f"idle{i}", "kind": "client"} for i in range(30)]  # enough samples to be sealed
    reports = (report("a", *noisy_links(chance), *filler, time=each.isoformat(), backlog="true")
               for each in times)
    assert aggregator.post_report(f"<reports>{''.join(reports)}</reports>").status == 204


def count_rows(aggregator, where):
    with contextlib.closing(sqlite3.connect(f"file:{aggregator.data}/store.db?mode=ro", uri=True)) as store:
        return store.execute(f"SELECT count(*) FROM {where}").fetchone()[0]


def add_settings(aggregator):
    submit(aggregator, "/api/v1/rules", name="saved", when="//link[@x_fan = 0]", action="penalize 5ms")
    submit(aggregator, "/api/v1/rules", name="removed", when="//link[@x_none]")
    submit(aggregator, "/api/v1/rules", "DELETE", name="removed")
    for fields in [dict(kind="silence", rule="saved"), dict(kind="drain", from_="c", to="a"),
                   dict(kind="pin", from_="b", to="a", next="c")]:
        submit(aggregator, "/api/v1/overrides", for_="30d", comment=ODD, **fields)
    submit(aggregator, "/portlets", name="count", xpath="//link", stylesheet=PORTLET)
    submit(aggregator, "/arrange", portlet="custom", title="count")
    login = {"name": "night-shift", "password": "only in a fixture"}
    submit(aggregator, "/api/v1/users", role="operator", brokers="a", **login)
    visitor, revoked = Visitor(aggregator), make_token(aggregator, "revoked", "admin")
    visitor.sign_in(**login)
    submit(aggregator, "/api/v1/tokens", "DELETE", name="revoked")
    return {"login": login, "cookie": visitor.cookie, "revoked": revoked,
            "viewer": make_token(aggregator, "viewer", "viewer", brokers="b", metrics="rtt_ms")}


def add_closed_incident(aggregator):
    """Returns the path that reads it."""
    aggregator.report("d", {"to": "e", "rtt_ms": 150}, **HOUR)
    found, = [each for each in aggregator.read("/api/v1/incidents")["incidents"] if each["from"] == "d"]
    submit(aggregator, "/api/v1/acknowledgements", id=found["id"], comment=ODD)
    aggregator.report("d", {"to": "e", "rtt_ms": 10}, **HOUR)
    path = f"incidents?id={found['id']}"
    wait_for(lambda: aggregator.read(f"/api/v1/{path}")["incidents"][0]["state"] == "closed", "its end")
    return path


def add_changed_path(aggregator):
    for router in "192.0.2.1", "192.0.2.2":
        hops = "".join(f'<hop address="{each}" rtt_ms="5" loss_pct="0"/>' for each in (router, "192.0.2.9"))
        body = ('<report broker="d" interval_ms="3600000" service="up" clients="7" x_fans="2">'
                f'<link to="e" rtt_ms="10"><traceroute path_mtu="1400">{hops}</traceroute></link></report>')
        assert aggregator.post_report(body).status == 204


def make_store(stage, home):
    (home / "mesh.conf").write_text(STORE_MESH)
    aggregator, chance = stage.aggregator(home / "mesh.conf", home / "data").start(), random.Random(1)
    events = aggregator.events()
    aggregator.report("b", {"to": "a", "rtt_ms": 10}, {"to": "c", "rtt_ms": 90}, **HOUR)
    first_event = next(events)[1]
    aggregator.report("c", {"to": "a", "rtt_ms": 150}, {"to": "b", "rtt_ms": 10}, **HOUR)
    post_history(aggregator, chance, timedelta(days=3), 70)
    wait_for(lambda: count_rows(aggregator, "chunks WHERE summarised"), "summaries")
    post_history(aggregator, chance, timedelta(hours=2), 70)
    wait_for(lambda: count_rows(aggregator, "chunks WHERE NOT summarised"), "sealed samples")
    secrets = add_settings(aggregator)
    incident = add_closed_incident(aggregator)
    add_changed_path(aggregator)
    assert aggregator.process.stop() == 0

    aggregator.start()
    post_history(aggregator, chance, timedelta(minutes=10), 3)
    aggregator.report("c", {"to": "a", "rtt_ms": 10}, {"to": "b", "state": "down", "reason": ODD}, **HOUR)
    last_report = report("a", {"to": "b", "rtt_ms": 90, "x_fan": 0}, {"to": "c", "rtt_ms": 150}, run="r",
                         seq=7, **HOUR)
    assert aggregator.post_report(last_report).status == 204
    wait_for(lambda: len(aggregator.alerts()) == 4 and aggregator.routes("a")["c"]["next"] == "b", "alerts")
    submit(aggregator, "/api/v1/overrides", kind="silence", from_="b", comment="the last event", for_="30d")
    resumed = aggregator.events(actions="true", headers={"Last-Event-ID": first_event})
    told = [next(resumed)]
    while "the last event" not in json.dumps(told[-1]):
        told.append(next(resumed))
    history = [f"history?from=a&to={to}&start=2026-02-01T00:00:00Z"
               for to in ("meter", "b", "Z%C3%BCrich+%26+%22%3Cx%3E%22")]
    paths = ["network", "alerts", "routes", "overrides", "rules", "tokens", "users", incident, *history,
             "path?from=d&to=e", "history?broker=d&start=2026-02-01T00:00:00Z",
             "availability?start=2026-02-26T00:00:00Z&end=2026-03-01T11:55:00Z"]
    expected = {"answers": {path: aggregator.read(f"/api/v1/{path}") for path in paths}, **secrets,
                "first_event": first_event, "events": told, "last_report": last_report,
                "overview": page(aggregator, "/").xpath("//*[contains(@class, 'authored')]/p/text()"),
                "notifications": [["slow", "d", "e", "firing"], ["slow", "d", "e", "resolved"],
                                  ["slow", "a", "c", "firing"], ["outage", "c", "b", "firing"]]}
    assert count_rows(aggregator, "journal")
    run("kbnctl", "backup", "--data", aggregator.data, home / "backup.db")
    aggregator.process.kill()
    (aggregator.data / "store.db-shm").unlink()
    return expected


def make_monitor(stage, home):
    """The witness gets the reports that wait for the aggregator, and raises an alert for the command."""
    rule = "[rule hot]\nwhen = //link[@from = 'a']\nremedy = run cool\n"
    witness = stage.empty_aggregator("witness", rule)
    (home / "mesh.conf").write_text(
        f"[aggregator]\nurl = {URLS['aggregator']}, {URLS['witness']}\n{rule}"
        "[monitor]\nprobe_interval = 20ms\nreport_interval = 200ms\nbandwidth_interval = off\n"
        "[broker a]\nhost = a\nprobe_port = 9464\npeers = b\n[broker b]\nhost = b\nprobe_port = 9465\n")
    far, near = (stage.spawn(stage.monitor_command(home, witness.token_path, name)) for name in "ba")
    wait_for(lambda: len(witness.samples()) >= 8 and (stage.folder / "calls").exists(), "reports and a run")
    samples = witness.samples()
    wait_for(lambda: len(witness.samples()) > len(samples) + 1, "later reports, so that those are spooled")
    near.kill()
    far.kill()
    shutil.rmtree(home / "b")
    return {"samples": samples, "alert": witness.alerts()[0]["id"]}


def make_domain(stage, home):
    (home / "mesh.conf").write_text(f"[aggregator]\nurl = {URLS['aggregator']}\n"
                                    f"[domain east]\nurl = {URLS['witness']}\n")
    (home / "local.conf").write_text("[aggregator]\ndomain = east\nparent_token_file = parent.token\n")
    (home / "parent.token").write_text("not yet known")
    domain, chance = stage.aggregator(home / "mesh.conf", home / "data").start(), random.Random(2)
    for seq in range(6):
        domain.report("a", {"to": "b", "rtt_ms": seq + 0.125}, *noisy_links(chance), run="r", seq=seq, **HOUR,
                      time=(MADE - timedelta(seconds=6 - seq)).isoformat(), partial=str(seq == 5).lower())
    expected = {far: domain.samples("a", far) for far in ("b", "meter", ODD)}
    domain.process.kill()
    for path in [home / "parent.token", *(each for each in domain.data.iterdir() if each.is_file())]:
        path.unlink()
    return expected


def compact_log(mesh, name):
    """More than the log holds passes through it for the site's own subscriber, behind what waits."""
    subscriber, source = Subscriber(mesh, name), mesh.client(name)
    subscriber.ask("app/own", {"topic": "meters/own"})
    for count in range(1, 61):
        source.publish("meters/own", "x" * 2000)
        wait_for(lambda: len(subscriber.got("app/own")) == count, "the match")
    wait_for(lambda: mesh.status(name)["log_bytes"] < 100000, "the log to be compacted")
    assert not mesh.status(name)["overflowed"]


def make_routers(stage, home):
    mesh = two_sites(lambda links: Sites(stage.spawn, stage.folder, links))
    mesh.extra += "[router]\nlog_size = 100kB\n"
    mesh.aggregator = stage.empty_aggregator("aggregator")
    for near, far in "ab", "ba":
        mesh.aggregator.report(near, {"to": far, "rtt_ms": 10}, **HOUR)
    mesh.start_broker("b", "allow_anonymous true\nmessage_size_limit 3000")
    mesh.start()
    Subscriber(mesh, "b").start("app/hot", HOT, topic="meters/#")
    at_a, at_b = mesh.client("a", "plant/waiting/#"), mesh.client("b", "plant/#")
    at_a.publish("plant/large", "x" * 4000)
    at_a.publish("plant/kept", "delivered, and retained", 2, retain=True)
    at_b.expect("delivered, and retained")
    wait_for(lambda: all((stage.folder / name / "map.json").exists() for name in "ab"), "the maps")
    assert mesh.routers["b"].stop() == 0

    properties = Properties(PacketTypes.PUBLISH)
    properties.PayloadFormatIndicator, properties.ContentType, properties.ResponseTopic = 0, "x/é", "reply/1"
    properties.CorrelationData, properties.MessageExpiryInterval = b"\0\xff", 3600
    properties.UserProperty = [("k", "1"), ("k", "0")]
    waiting = [(bytes(range(256)), 1, dict(properties=properties)), (b"", 1, {}), (b"once", 2, {}),
               (b"at most once", 0, {}), (b"retained", 1, dict(retain=True))]
    accepted = wait_for(lambda: mesh.status("a").get("accepted") == 2 and 2, "the count so far")
    for number, (payload, qos, options) in enumerate(waiting):
        at_a.publish(f"plant/waiting/{number}", payload, qos, **options)
    match = reading("Air_Temperature_Sensor", 31)
    at_a.publish("meters/1", match)
    wait_for(lambda: mesh.status("a")["accepted"] == accepted + len(waiting) + 1, "all to be in the log")
    compact_log(mesh, "a")
    mesh.routers["a"].kill()
    mesh.close()
    for name in "ab":
        shutil.copytree(stage.folder / name, home / name, ignore=shutil.ignore_patterns("reserve"))
    return {"messages": sorted(map(described, at_a.messages), key=lambda each: each["topic"]),
            "retained": {"plant/kept": "delivered, and retained", "plant/waiting/4": "retained"},
            "match": match}


def make_part(make, home):
    numbers = itertools.count()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
        def spawn(command, **options):
            process = Process(command, Path(folder) / f"{next(numbers)}.log", **options)
            processes.callback(process.kill)
            return process
        home.mkdir()
        expected = make(Stage(spawn, Path(folder), MADE.timestamp()), home)
    (home / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    target = Path(sys.argv[1]).resolve()
    target.mkdir(parents=True)
    (target / "made").write_text(MADE.isoformat() + "\n")
    for each in make_store, make_monitor, make_domain, make_routers:
        make_part(each, target / each.__name__.removeprefix("make_"))
