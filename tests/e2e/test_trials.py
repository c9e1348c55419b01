"""kbnctl's ways to try rules and routes, and to get history out."""
import csv
import io
import json
import random
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest
from lxml import etree

from harness import ROOT, report, run, shared_data

MESH = "[rule slow]\nwhen = //link[@rtt_ms > 100]\nclear = @rtt_ms < 80\nfor = 3s\naction = avoid\n"
START = (datetime.now(timezone.utc) - timedelta(hours=2)).replace(second=0, microsecond=0)


def at(second):
    return (START + timedelta(seconds=second)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_example_rule_tests_pass():
    done = run("kbnctl", "rules", "test", "--config", ROOT / "examples/rules.conf",
               ROOT / "examples/rule-tests.xml")
    assert done.stdout.endswith("4 passed, 0 failed\n")


@pytest.mark.parametrize("steps, code, said", [
    ("<wait for='2999ms'/>\n<alerts><alert rule='slow'/></alerts>", 1,
     't.xml:3: at 2999ms, the alerts are not'),
    ("<wait for='3s'/><alerts/>", 1, 'state="firing" from="a" to="b"'),
    ("<route from='a' to='b'/>", 1, "the next hop from a to b is b"),
    ("<alerts><alert rul='slow'/></alerts>", 2, 't.xml:2: <alert> has no attribute "rul"'),
    ("<alerts rule='slwo'/>", 2, 'no rule "slwo"'),
    ("<report broker='a'><link to='b' rtt='1'/></report>", 2, "that reports do not have"),
    ("<wait for='1s'/>", 2, "expects nothing"),
    ("<wait for='1s'>", 2, "t.xml:2: "), ])
def test_a_rule_test_can_fail_and_says_why(tmp_path, steps, code, said):
    (tmp_path / "mesh.conf").write_text(MESH)
    (tmp_path / "t.xml").write_text(
        f"<tests><test name='t'>{report('a', {'to': 'b', 'rtt_ms': 150})}\n{steps}</test></tests>",
        encoding="utf-16")
    done = run("kbnctl", "rules", "test", "--config", "mesh.conf", "t.xml", expect=code, cwd=tmp_path)
    assert said in done.stdout + done.stderr


def fill_history(aggregator):
    """Slow for two seconds at 10, and from 60 to 179."""
    reports = [
        report("a", {
            "to": "=b",
            "rtt_ms": 150 if second in (10, 11) or 60 <= second < 180 else 20.125,
            "x_second": second}, time=at(second), interval_ms=3600000) for second in range(300)]
    assert aggregator.post_report(f"<reports>{''.join(reports)}</reports>").status == 204


def test_a_backtest_shows_what_a_rule_would_have_done(start_aggregator):
    aggregator = start_aggregator(MESH)
    fill_history(aggregator)

    def episodes(*arguments):
        answer = json.loads(aggregator.kbnctl("rules", "backtest", "--format", "json", *arguments).stdout)
        return [
            (episode.get("to"), episode["fired"], episode.get("resolved")) for episode in answer["episodes"]]

    assert episodes("slow") == [("=b", at(63), at(180))]
    assert episodes("--when", "//link[@rtt_ms > 100]") == [("=b", at(10), at(12)), ("=b", at(60), at(180))]
    assert episodes("--config", aggregator.mesh_path, "slow", "--end", at(100)) == [("=b", at(63), None)]
    assert episodes("--when", "sum(//@rtt_ms) > 100", "--for", "30s", "--end",
                    at(299)) == [(None, at(90), at(180))]
    assert "write @rtt_ms" in aggregator.kbnctl("rules", "backtest", "--when", "//link[rtt_ms]",
                                                expect=1).stderr


def test_a_backup_of_a_running_aggregator_restores_and_exports(aggregator, tmp_path):
    fill_history(aggregator)
    backup, query = tmp_path / "backup.db", {"from_": "a", "to": "=b", "start": at(0)}
    history = aggregator.get("/api/v1/history", **query).xml
    run("kbnctl", "backup", "--data", aggregator.data, backup)
    assert backup.stat().st_mode & 0o077 == 0
    assert "exists already" in run("kbnctl", "backup", "--data", aggregator.data, backup, expect=1).stderr
    exported = rows(run("kbnctl", "export", "--data", aggregator.data).stdout)
    assert [(row["time"], row["x_second"], row["to"]) for row in exported] == [
        (at(s), str(s), "'=b") for s in range(300)]
    stepped = etree.fromstring(
        run("kbnctl", "export", "--data", backup, "--format", "xml", "--step", "1m").stdout.encode())
    assert stepped.xpath("sample/@rtt_ms_max") == ["150", "150", "150", "20.125", "20.125"]

    aggregator.report("later", {"to": "b"})
    run("kbnctl", "restore", "--data", aggregator.data, "--replace", backup, expect=1)
    assert aggregator.process.stop() == 0
    assert "--replace" in run("kbnctl", "restore", "--data", aggregator.data, backup, expect=1).stderr
    assert "damaged" in run("kbnctl", "restore", "--data", aggregator.data, "--replace", __file__,
                            expect=1).stderr
    run("kbnctl", "restore", "--data", aggregator.data, "--replace", backup)
    aggregator.start()
    assert aggregator.get("/api/v1/network").xml.xpath("broker/@id") == ["a"]
    assert [s.attrib for s in aggregator.get("/api/v1/history", **query).xml] == [s.attrib for s in history]


def test_backup_and_export_take_the_store_of_the_aggregator_that_is_named(start_aggregator, tmp_path):
    aggregator, other = start_aggregator(), start_aggregator()
    aggregator.report("a", {"to": "b", "rtt_ms": 7})
    aggregator.kbnctl("backup", tmp_path / "backup.db")
    for exported in (aggregator.kbnctl("export"), other.kbnctl("export", "--data", tmp_path / "backup.db")):
        assert [row["rtt_ms"] for row in rows(exported.stdout)] == ["7"]
    # As on another host, where the same path holds another store.
    aggregator.data.rename(tmp_path / "elsewhere")
    other.data.rename(aggregator.data)
    aggregator.token_path = tmp_path / "elsewhere" / "admin.token"
    assert "another aggregator's" in aggregator.kbnctl("backup", tmp_path / "wrong.db", expect=1).stderr


def test_an_export_of_more_than_one_answer_holds_each_sample_once(aggregator):
    links = "".join(f'<link to="c{number}" kind="client"/>' for number in range(1000))
    for first in range(0, 210, 70):
        body = "".join(f'<report broker="a" time="{at(second)}">{links}</report>'
                       for second in range(first, first + 70))
        assert aggregator.post_report(f"<reports>{body}</reports>").status == 204
    lines = run("kbnctl", "export", "--data", aggregator.data).stdout.splitlines()
    assert len(lines) == len(set(lines)) == 1 + 210 * 1000


def test_simulate_prints_whole_tables_and_then_changes():
    series = "Time;From;To;RTT_ms\n" + "".join(f"{t};a;c;{'' if t == 3 else 15 if t < 3 else 300}\n"
                                               for t in range(1, 9))
    series += "1;a;b;10\n1;b;c;10,5\n"
    done = run("kbnctl", "simulate", "-", "--step", "60s", input=series)
    assert done.stdout == "time,from,to,next\n1,a,b,b\n1,a,c,c\n1,b,c,c\n6,a,c,b\n"
    assert ":3: " in run("kbnctl", "simulate", "-", input="time,from,to,rtt_ms\n1,a,b,1\n2,a,b,-1\n",
                         expect=1).stderr


def test_the_noise_of_a_lan_seldom_moves_a_route_and_a_slow_link_does():
    noise = random.Random(1)
    series = "time,from,to,rtt_ms\n" + "".join(
        f"{t},{link[0]},{link[1]},{abs(noise.gauss(0.2, 0.05)) + (2 if link == slow else 0):.3f}\n"
        for t, slow in enumerate([None] * 1000 + ["ab"] * 20 + ["ac"] * 20)
        for link in ("ab", "ac", "bd", "cd"))
    changes = [(int(row["time"]), row["next"])
               for row in rows(run("kbnctl", "simulate", "-", "--step", "1s", input=series).stdout)
               if (row["from"], row["to"]) == ("a", "d")]
    assert len([t for t, _ in changes if 20 < t < 1000]) <= 5
    assert [hop for t, hop in changes if t < 1020][-1] == "c" and changes[-1][1] == "b"


def test_routes_are_calm_and_forecasts_good_on_measured_series():
    done = subprocess.run([sys.executable, "-B", ROOT / "bench/calm.py",
                           shared_data("latency")], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("| pass |") == 6, done.stdout + done.stderr
