"""Each set of files in tests/fixtures opens, with all that it holds. A later release's are left alone."""
import contextlib
import itertools
import json
import shutil
import sqlite3
import struct
import zlib
from datetime import datetime

import pytest

from harness import BIN, PATIENCE, ROOT, run, wait_for
from stored import PORTS, Stage, described, two_sites
from subscribers import ACTIVE, Subscriber, reading
from web import Visitor, page, webhook

SETS = sorted((ROOT / "tests/fixtures").glob("[0-9]*"), key=lambda path: int(path.name))


@pytest.fixture(params=SETS, ids=lambda path: path.name)
def stage(request, spawn, tmp_path):
    """A copy of the set, two minutes after it was made."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    made = datetime.fromisoformat((tmp_path / "made").read_text().strip())
    return Stage(spawn, tmp_path, made.timestamp() + 120)


def part(stage, name):
    return stage.folder / name, json.loads((stage.folder / name / "expected.json").read_text())


def known(now, then):
    """`now`, without the keys that a later release has added, or the versions that a restore renews."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: then[key] if key == "version" else known(now[key], then[key])
                for key in now.keys() & then.keys()}
    if isinstance(now, (list, tuple)) and isinstance(then, list) and len(now) == len(then):
        return [known(*pair) for pair in zip(now, then)]
    return now


def assert_store_is_whole(aggregator, expected):
    assert_availability_is_that_of_the_samples(aggregator, expected)
    for path, then in expected["answers"].items():
        assert known(aggregator.read(f"/api/v1/{path}"), then) == then, path
    overview = page(aggregator, "/").xpath("//*[contains(@class, 'authored')]/p/text()")
    assert overview == expected["overview"] != []
    assert aggregator.get("/api/v1/network", token=expected["viewer"]).xml.xpath("broker/@id") == ["b"]
    assert aggregator.get("/api/v1/network", token=expected["revoked"]).status == 401
    visitor = Visitor(aggregator)
    visitor.sign_in(**expected["login"])
    assert visitor.request("GET", "/api/v1/network").xml.xpath("broker/@id") == ["a"]
    assert aggregator.post_report(expected["last_report"]).status == 204
    assert len(aggregator.samples()) == 1, "a repeat counts once"


def assert_availability_is_that_of_the_samples(aggregator, expected):
    """The link has 70 samples that have become summaries, and 70 that are sealed. They are 10 s apart."""
    samples = next(answer for path, answer in expected["answers"].items() if "to=Z" in path)["samples"]
    sealed = [each for each in samples if each["time"].startswith("2026-03-01T10")]
    start, end = sealed[0]["time"], sealed[-1]["time"]
    link, = aggregator.get("/api/v1/availability", start=start, end=end, format="json").json["links"]
    assert link["down_s"] == 10 * [each["state"] for each in sealed[:-1]].count("down") > 0
    assert (link["unknown_pct"], link["rtt_p95_ms"]) == (0, 7)
    link, = aggregator.read("/api/v1/availability", start=samples[0]["time"], end=start)["links"]
    assert link["up_s"] > 0 < link["down_s"] and link["rtt_p50_ms"] == 7
    is_of_format_1 = not any(path.startswith("availability") for path in expected["answers"])
    assert link.get("rough", False) == is_of_format_1


def test_a_store(stage):
    home, expected = part(stage, "store")
    with webhook(stage.host, PORTS["hook"]) as hook:
        aggregator = stage.aggregator(home / "mesh.conf", home / "data").start()
        assert_store_is_whole(aggregator, expected)
        signed_in = aggregator.get("/api/v1/network", token="", headers={"Cookie": expected["cookie"]})
        assert signed_in.xml.xpath("broker/@id") == ["a"]
        resumed = aggregator.events(actions="true", headers={"Last-Event-ID": expected["first_event"]})
        events = list(itertools.islice(resumed, len(expected["events"])))
        assert known(events, expected["events"]) == expected["events"]

        def told():
            return [[*map(alert["labels"].get, ("alertname", "from", "to")), alert["status"]]
                    for _, message in hook.taken for alert in message["alerts"]]
        wait_for(lambda: all(each in told() for each in expected["notifications"]), "what was undelivered")


def test_a_backup(stage):
    home, expected = part(stage, "store")
    rows = run("kbnctl", "export", "--data", home / "backup.db", "--start", "2026-02-01T00:00:00Z",
               env=stage.environment).stdout
    history = next(answer for path, answer in expected["answers"].items() if "to=meter" in path)
    assert rows.count(",meter,") == len(history["samples"])
    run("kbnctl", "restore", "--data", home / "data", "--replace", home / "backup.db", env=stage.environment)
    assert_store_is_whole(stage.aggregator(home / "mesh.conf", home / "data").start(), expected)


def test_a_monitors_spool_and_what_its_commands_did(stage):
    home, expected = part(stage, "monitor")
    aggregator, calls = stage.empty_aggregator("aggregator"), stage.folder / "calls"
    stage.spawn(stage.monitor_command(home, aggregator.token_path))
    then = expected["samples"]
    wait_for(lambda: then[-1]["time"] in [each["time"] for each in aggregator.samples()], "the backlog")
    assert known(aggregator.samples()[:len(then)], then) == then
    wait_for(lambda: calls.exists() and calls.read_text().endswith("\n"), "the command to hear of the end")
    state, event = calls.read_text().split(" ", 1)
    assert (state, json.loads(event)["id"]) == ("resolved", expected["alert"])


def test_a_parent_spool(stage):
    home, expected = part(stage, "domain")
    parent = stage.empty_aggregator("aggregator")
    shutil.copy(parent.token_path, home / "parent.token")
    stage.aggregator(home / "mesh.conf", home / "data").start()
    for far, then in expected.items():
        wait_for(lambda: len(parent.samples("a", far)) >= len(then), f"the samples of {far}")
        assert known(parent.samples("a", far), then) == then


def test_two_routers_folders(stage, sites):
    """The brokers are new and empty, and the aggregator is away."""
    home, expected = part(stage, "routers")
    mesh = two_sites(sites)
    mesh.spawn = stage.spawn
    mesh.extra += f"[aggregator]\nurl = http://{stage.host}:{PORTS['aggregator']}\n"
    for name in "ab":
        (home / name).rename(mesh.folder / name)
        mesh.start_broker(name)
    at_b, subscriber = mesh.client("b", "plant/waiting/#", "plant/large"), Subscriber(mesh, "b")
    mesh.start()
    mesh.routers["a"].wait_for_log("starting with the last map")
    subscriber.reaches("app/hot", ACTIVE)
    mesh.client("a").publish("meters/1", later := reading("Temperature_Sensor", 40))
    subscriber.expect("app/hot", [expected["match"], later])
    wait_for(lambda: len(at_b.messages) >= len(expected["messages"]), "what waited in the log")
    got = sorted(map(described, at_b.messages), key=lambda each: each["topic"])
    assert json.loads(json.dumps(got)) == expected["messages"]
    for name in "ab":
        wait_for(lambda: mesh.retained(name) == expected["retained"], f"the retained values at {name}")
    aside = json.loads((mesh.folder / "b/set-aside.jsonl").read_text())
    assert (aside["version"], aside["topic"]) == (1, "plant/large")


def later_store(path):
    with contextlib.closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 99")


def later_segment(path):
    """Later formats keep the checksum of the header, which tells them from damage."""
    header = b"KBNLOG\x00\x63" + bytes(12)
    path.write_bytes(header + struct.pack("<I", zlib.crc32(header)) + path.read_bytes()[24:])


def later_record(path, record=b"\x63 of another layout"):
    content = path.read_bytes()
    position = int(path.stem, 16)
    if content[7] == 1:
        checksum = zlib.crc32(struct.pack("<QQ", position + len(content) - 8, len(record)) + record)
        path.write_bytes(content + struct.pack("<II", len(record), checksum) + record)
        return
    offset = 24
    while offset < len(content):
        size, start, span = struct.unpack_from("<IQI", content, offset + 4)
        offset, position = offset + 32 + size, start + span
    marker, secret = struct.unpack_from("<4sI", content, 8)
    fields = struct.pack("<IQIII", len(record), position, 8 + len(record), 0, zlib.crc32(record))
    path.write_bytes(content + marker + fields + struct.pack("<I", zlib.crc32(fields) ^ secret) + record)


def later_journal(path):
    later_record(path, b"\x00\x63")


def contents(folder, pattern):
    return {path: path.read_bytes() for path in folder.glob(pattern)}


def aggregator_command(stage, home):
    (home / "parent.token").write_text("any")
    return stage.aggregator(home / "mesh.conf", home / "data").command


def monitor_command(stage, home):
    (home / "token").write_text("any")
    return stage.monitor_command(home, home / "token")


def router_command(stage, home):
    (home / "mesh.conf").write_text(f"[broker a]\nhost = {stage.host}\nurl = mqtt://{stage.host}:9466\n")
    return [BIN / "kbn-router", "--config", home / "mesh.conf", "--broker", "a", "--data", home / "a"]


LATER = [
    ("store", "data/store.db", later_store, aggregator_command),
    ("store", "backup.db", later_store,
     lambda _, home: [BIN / "kbnctl", "export", "--data", home / "backup.db"]),
    ("store", "backup.db", later_store,
     lambda _, home: [BIN / "kbnctl", "restore", "--data", home / "new", home / "backup.db"]),
    *((name, pattern, change, command) for change in (later_segment, later_record)
      for name, pattern, command in [("monitor", "a/monitor-spool/*/*.log", monitor_command),
                                     ("domain", "data/parent-spool/*/*.log", aggregator_command),
                                     ("routers", "a/log/*.log", router_command)]),
    ("routers", "a/journal/*.log", later_segment, router_command),
    ("routers", "a/journal/*.log", later_journal, router_command),
]
NEWEST = pytest.mark.parametrize("stage", SETS[-1:], indirect=True, ids=["newest"])


@NEWEST
@pytest.mark.parametrize("name, pattern, change, command", LATER)
def test_a_later_format_is_refused_and_left_untouched(stage, name, pattern, change, command):
    home = stage.folder / name
    for path in home.glob(pattern):
        change(path)
    before, process = contents(home, pattern), stage.spawn(command(stage, home))
    assert process.child.wait(PATIENCE) in (1, 2) and "newer" in process.log()
    assert contents(home, pattern) == before != {}


@NEWEST
def test_a_monitor_runs_beside_later_files_that_it_does_not_need(stage):
    home, rule = stage.folder / "monitor", "[rule hot]\nwhen = //link[@from = 'a']\nremedy = run cool\n"
    (home / "a/remedies.json").write_text('{"version": 99}')
    spool = max(home.glob("a/monitor-spool/*/*.log"), key=lambda path: path.stat().st_size)
    later_record(spool)
    orphan = spool.parent.rename(spool.parent.with_name("00000000-0000-5000-8000-000000000000"))
    before, aggregator = contents(orphan, "*"), stage.empty_aggregator("aggregator", rule)
    monitor = stage.spawn(stage.monitor_command(home, aggregator.token_path))
    wait_for((stage.folder / "calls").exists, "a run of the command")
    assert monitor.log().count("newer release") == 2
    assert contents(orphan, "*") == before and (home / "a/remedies.json").read_text() == '{"version": 99}'
