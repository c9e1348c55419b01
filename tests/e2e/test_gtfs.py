"""GTFS and GTFS-realtime become triples, on which the published queries equal the clingo oracle."""
import csv
import random
import re
import subprocess
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from harness import ROOT, run, shared_data

NS = "http://kr.tuwien.ac.at/dhsr/"
FEED = {
    "agency.txt": "\ufeffagency_name,agency_timezone\r\nTram,Europe/Vienna\r\n",
    "stops.txt": 'stop_id, stop_name\nA, "Zürich ""HB"", west"\nB b,=1+1\n',
    "routes.txt": "route_id,route_short_name,route_long_name,route_type\nr,,Ring,0\n",
    "trips.txt": "route_id,trip_id,direction_id,wheelchair_accessible\nr,t,1,\n",
    "stop_times.txt": "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n"
                      "t,8:00:00,8:01:00,A,1\nt,,,B b,2\nt,25:30,25:30:00,A,3\n",
}
# 08:00 in Vienna on 29 March 2026, when the clocks go forward.
EIGHT = 1774764000


def field(number, value):
    """One field of a protocol buffer: a whole number, a text, or a list of fields."""
    def varint(left):
        return bytes([left & 127 | 128]) + varint(left >> 7) if left > 127 else bytes([left])
    if isinstance(value, int):
        return varint(number << 3) + varint(value % 2 ** 64)
    body = value.encode() if isinstance(value, str) else b"".join(value)
    return varint(number << 3 | 2) + varint(len(body)) + body


def snapshot(time, *stops, date=()):
    update = [field(1, [field(1, "t"), *date]), *(field(2, stop) for stop in stops)]
    return field(1, [field(1, "2.0"), field(3, time)]) + field(2, [field(3, update), field(1001, "new")])


@pytest.fixture
def feed(tmp_path):
    def write(**changes):
        with zipfile.ZipFile(tmp_path / "feed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in FEED.items():
                archive.writestr(f"export/{name}", changes.get(name[:-4], text))
        return tmp_path / "feed.zip"
    return write


def convert(*arguments, **options):
    return run("kbn-bench", "convert", *arguments, **options).stdout


def test_a_timetable_becomes_rdf_csv_and_asp(feed, tmp_path):
    facts = convert("--to", "asp", feed()).replace(NS, "")
    assert 'hasName("<stop/A>","\\"Zürich \\\\\\"HB\\\\\\", west\\"").' in facts
    assert re.findall(r'hasArrtime\("<(.*)>",(\d+)', facts) == [("stoptime/t1", "28800"),
                                                                ("stoptime/t3", "91800")]
    assert subprocess.run(["gringo", "--text"], input=facts, text=True,
                          capture_output=True).stdout.count("\n") == 19
    rows = list(csv.DictReader(convert("--to", "csv", feed()).replace(NS, "").splitlines()))
    assert {row["subject"]: row["object"] for row in rows if row["predicate"] == "hasName"} == {
        "stop/A": 'Zürich "HB", west', "stop/B%20b": "'=1+1", "route/r": "Ring"}
    zipfile.ZipFile(feed()).extractall(tmp_path)
    assert run("kbnctl", "rdf", "-", input=convert(feed())).stdout == convert(tmp_path / "export")


@pytest.mark.parametrize("change, words", [
    ({"stop_times": "trip_id,stop_sequence,arrival_time\nt,1,8:61:00\n"}, "stop_times.txt:2: arrival_time"),
    ({"trips": "route_id\nr\n"}, "trip_id")])
def test_a_bad_timetable_is_refused_with_file_and_line(feed, change, words):
    assert words in run("kbn-bench", "convert", feed(**change), expect=1).stderr


@pytest.mark.parametrize("date", [[], [field(3, "20260329")]])
def test_a_delay_is_stated_or_follows_from_the_timetable_in_its_zone(feed, tmp_path, date):
    (tmp_path / "now.pb").write_bytes(snapshot(
        EIGHT, [field(4, "A"), field(3, [field(2, EIGHT + 100)])],
        [field(1, 2), field(2, [field(1, -30)])], [field(1, 2), field(2, [field(1, 9)]), field(5, 1)],
        [field(4, "A"), field(2, [field(2, EIGHT + 63000 + 7)])], date=date))
    facts = convert("--to", "asp", "--timetable", feed(), tmp_path / "now.pb")
    assert re.findall(rf'{EIGHT}000 hasDelay\(".*/(t\d)>",(.*)\)', facts) == [("t1", "40"), ("t2", "-30"),
                                                                              ("t3", "7")]
    (tmp_path / "now.pb").write_bytes((tmp_path / "now.pb").read_bytes()[:-9])
    assert "cut short" in run("kbn-bench", "convert", tmp_path / "now.pb", expect=1).stderr


def test_a_live_feed_is_captured_once_for_each_snapshot_and_through_a_fault():
    stop = [field(1, 1), field(2, [field(1, 5)])]
    bodies = iter([snapshot(100, stop), snapshot(100, stop), b"<html>", snapshot(130, stop)])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(next(bodies))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=lambda: [server.handle_request() for _ in range(4)], daemon=True).start()
        done = run("kbn-bench", "capture", "gtfs", f"http://127.0.0.1:{server.server_port}/", "--every",
                   "1ms", "--count", 2)
    assert re.findall(r"^(\d+) .*hasDelay", done.stdout, re.MULTILINE) == ["100000", "130000"]
    assert "gap" in done.stderr


def test_public_snapshots_give_the_counts_of_another_decoder():
    folder = shared_data("gtfs")
    for want in csv.DictReader((folder / "counts.tsv").open(), delimiter="\t"):
        rows = list(csv.DictReader(
            convert("--to", "csv", folder / want["file"]).replace(NS, "").splitlines()))
        assert {row["time_ms"] for row in rows} <= {want["header_timestamp"] + "000"}
        assert sum(int(row["object"]) for row in rows
                   if row["predicate"] == "isExpected") == int(want["sum_arrival_time"])
        assert sum(row["predicate"] == "hasArrived" for row in rows) == int(want["vehicles_stopped_at"])
        assert sum(row["predicate"] == "hasDelay" for row in rows) >= int(want["with_arrival_delay"])


DELAYS = "#show row(stt_id(C), del(D)) : hasDelay(C, D)"
ORACLES = {
    "01": "#show row(stt_id(C), arr(T)) : hasArrived(C, T).",
    "02": DELAYS + ", D > 30.",
    "03": DELAYS + ". #show row(stt_id(C), del(T), 2) : hasArrived(C, T).",
    "04": DELAYS +
    ", not hasArrived(C, _). #show row(stt_id(C), del(D), time(T)) : hasDelay(C, D), hasArrived(C, T).",
    "05": "#show row(stt_id(C), del_min(ratio(D, 60))) : hasDelay(C, D).",
    "07": "#show row(v_C(N)) : N = #count { C, D : hasDelay(C, D) }.",
    "08": "#show row(v_C(N)) : N = #count { C : hasDelay(C, _) }.",
    "10": DELAYS + ".",
    "13": """call(T, S, N, D, C) :- hasDelay(C, D), hasStt(T, C), isSeq(C, S), atStop(C, P), hasName(P, N).
             #show row(st_name(N), del(D), seq(S), st2_name(M), del2(E), seq2(S + 1), C, B) :
                 call(T, S, N, D, C), call(T, S + 1, M, E, B), E < D.""",
    "14": """#show row(st_name(N), real_arr(R), plan_arr(P), C) :
                 hasArrived(C, R), hasArrtime(C, P), R > P + 1000, atStop(C, S), hasName(S, N).""", }


@pytest.fixture(scope="module")
def transit(tmp_path_factory):
    """The timetable, and a stream of all the snapshots, a second apart. The one timetable's own snapshots
    have no arrival and no two delays in a row, so made-up ones follow."""
    data, static = shared_data("gtfs"), tmp_path_factory.mktemp("gtfs") / "static.nt"
    static.write_text(convert(data / "raba/raba.zip"))
    snapshots = [
        convert("--timetable", data / "raba/raba.zip", path) if "raba" in path.name else convert(path)
        for path in sorted(data.glob("*/*.pb"))]
    stream = [re.sub(r"(?m)^\d+", str(second * 1000), text) for second, text in enumerate(snapshots)]
    chance = random.Random(1)
    for call, planned in re.findall(r'(\S+) \S+hasArrtime> "(\d+)"', static.read_text())[:200]:
        for name, value in ("hasDelay", chance.randrange(99)), ("hasArrived",
                                                                int(planned) + chance.randrange(2000)):
            stream.append(
                f'14000 {call} <{NS}{name}> "{value}"^^<http://www.w3.org/2001/XMLSchema#integer> .\n')
    return static, "".join(stream)


@pytest.mark.xdist_group("gtfs")
@pytest.mark.parametrize("number", ORACLES)
def test_each_published_query_runs_unchanged_and_equals_the_oracle(transit, tmp_path, number):
    query = shared_data("streams", "gtfs-queries", f"query{number}.rq")
    window = re.search(r"RANGE (\d)s", query.read_text())[1] + "000ms"
    static = ["--static", transit[0]] if "FROM <" in query.read_text() else []
    (tmp_path / "oracle.lp").write_text(ORACLES[number])
    oracle = subprocess.run([
        ROOT / "bench/engines/with_clingo.py", tmp_path / "oracle.lp", "--range", window, "--step", window,
        *static], input=transit[1], text=True, check=True, stdout=subprocess.PIPE)
    ours = run("kbnctl", "stream", query, *static, input=transit[1])
    for name, done in ("oracle", oracle), ("ours", ours):
        (tmp_path / name).write_text(run("kbn-bench", "format", "--keep-order", input=done.stdout).stdout)
    assert (tmp_path / "oracle").read_text().count("\n") >= 15
    run("kbn-bench", "compare", tmp_path / "oracle", tmp_path / "ours")
    if "ORDER BY" in query.read_text():
        keys = [
            tuple(map(int, key))
            for key in re.findall(r"(?m)^(\d+)\t\?del=(\S+)", (tmp_path / "ours").read_text())]
        assert keys and keys == sorted(keys)
