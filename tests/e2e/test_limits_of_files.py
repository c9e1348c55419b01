"""The limits in docs/limits.md on what commands read: one more is refused, in words that name the limit."""
import math
import shutil
import struct
import subprocess
import zipfile
from typing import Callable, NamedTuple

import pytest

from bounds import CAP, HEAVY, KIB, LARGE, MIB, each, naming, padded
from harness import BIN, PATIENCE, assert_no_sanitizer_report, stopwatch


class Limit(NamedTuple):
    name: str
    most: int
    command: str  # its word that starts with "in." is the input; without one, it is standard input
    make: Callable  # the input, for a size or count: text, bytes, a Hole, or files by name
    words: str = ""  # of the refusal, where that does not have the plain number
    far: int = 0  # tried as well
    heavy: bool = False
    exact: bool = True  # whether the command succeeds at the limit
    exits: tuple = (1, 2)


class Hole(int):
    """A file of that many zeros, which takes no disk."""


CHECK, RDF = "kbnctl check in.conf", "kbnctl rdf --entail full in.ttl"
BROKER = "[broker a]\nhost = h\n"
SITE = BROKER + "url = mqtt://h\n"
PATTERN = "query = ASK FROM STREAM kbn:events [RANGE 1s{}] WHERE {{ ?e a kbn:LinkDown }}\n"


def rule(key, start, size, end=""):
    return "[rule r]\n" + "when = //link\n" * (key != "when") + f"{key} = {padded(start, size, end)}\n"


def host(size):
    return (("h" * 49 + ".") * (size // 50 + 1))[:size - 1] + "h"


MESH = [
    Limit("mesh file", 4 * MIB, CHECK, lambda n: "\n" * n if n < 5 * MIB else Hole(n), far=1 << 33),
    Limit("line", 256 * KIB, CHECK, lambda n: SITE + padded("topics = a,", n, "b") + "\n", far=3 * MIB),
    Limit("continued line", 300, CHECK, lambda n: SITE + "topics = " + ("a" * KIB + ",\\\n") * n + "b\n",
          "262144", exact=False),
    Limit("brokers", 10000, CHECK, lambda n: each("[broker b#]\nhost = h#\n", n), far=130000),
    Limit("link sections", 50000, CHECK,
          lambda n: each("[broker b#]\nhost = h#\n", 600) + "".join(
              f"[link b{i % 300} -> b{300 + i // 300 % 300}]\n" for i in range(n)), far=90000, heavy=True),
    Limit("flows", 10000, CHECK, lambda n: each("[flow f#]\ntopics = t#\n", n), far=100000),
    Limit("labels in a list of sites", 100, CHECK,
          lambda n: "[router]\ntransit = " + "l=x," * n + "\n" + SITE + "label.l = x\n", far=50000),
    Limit("rows of kbnctl flows", 100000, "kbnctl flows --format csv in.conf",
          lambda n: SITE + "peers = b\n[broker b]\nhost = b\nurl = mqtt://b\n[router]\ntransit = all\n"
          + "".join(f"[flow f{i}]\nfrom = a\ntopics = {each('t#,', min(100, n - i))}\n"
                    for i in range(0, n, 100))),
    Limit("rules", 1000, CHECK, lambda n: each("[rule r#]\nwhen = //link\n", n), far=140000),
    Limit("settings", 100, CHECK, lambda n: BROKER + each("label.l# = x\n", n - 1), far=200000),
    Limit("name", 128, CHECK, lambda n: f"[broker {'n' * n}]\nhost = h\n", far=200000),
    Limit("label's name", 64, CHECK, lambda n: f"{BROKER}label.{'n' * n} = x\n"),
    Limit("label's value", 256, CHECK, lambda n: f"{BROKER}label.n = {'x' * n}\n"),
    Limit("when", 4096, CHECK, lambda n: rule("when", "//link[@rtt_ms >", n, "1]")),
    Limit("clear", 4096, CHECK, lambda n: rule("clear", "@rtt_ms >", n, "1")),
    Limit("summary", 4096, CHECK, lambda n: rule("summary", "a", n, "b")),
    Limit("nesting in XPath", 32, CHECK, lambda n: f"[rule r]\nwhen = {'(' * n}//link{')' * n}\n",
          far=2000),
    Limit("host name", 253, CHECK, lambda n: f"[broker a]\nhost = {host(n)}\n"),
    Limit("URL", 2048, CHECK, lambda n: f"[aggregator]\nurl = {padded('http://h/', n, filler='p')}\n"),
    Limit("domains", 1000, CHECK, lambda n: each("[domain d#]\nurl = http://h#\n", n), far=100000),
    Limit("patterns", 100, CHECK, lambda n: each("[pattern p#]\n" + PATTERN.format(""), n), far=30000),
    Limit("pattern's step", 0, CHECK, lambda n: "[pattern p]\n" + PATTERN.format(f" STEP {100 - n}ms"),
          "100"),
    Limit("commands", 100, "kbn-monitor --check --config a.conf --broker a --local in.conf",
          lambda n: each("[command c#]\nrun = true\n", n)),
    Limit("token file", 4096, "kbn-monitor --check --config a.conf --broker a --token-file in.token",
          lambda n: "t" * n),
    Limit("password file", 4096, "kbn-router --check --config a.conf --broker a --local in.conf",
          lambda n: {"in.conf": "[router]\nusername = u\npassword_file = p\n", "p": "p" * n}),
    Limit("sites", 1000, "kbn-router --check --config in.conf --broker a",
          lambda n: SITE + each("[broker b#]\nhost = h#\nurl = mqtt://h#\npeers = a\n", n - 1), far=10000),
    Limit("parallel links", 8, "kbn-router --check --config in.conf --broker a",
          lambda n: SITE + "[broker b]\nhost = b\nurl = mqtt://b\n" + each("[link a -> b l#]\n", n),
          far=9000),
]

TURTLE = "@prefix : <x:> . @prefix s: <http://www.w3.org/2000/01/rdf-schema#> .\n"
XML = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="x:">{}</r:RDF>'


def with_entities(entities, text):
    return f"<!DOCTYPE r:RDF [{entities}]>" + XML.format(f"<A>{text}</A>")


def nested_entities(count):
    inner = "".join(f'<!ENTITY e{i + 1} "&e{i};">' for i in range(count - 1))
    return with_entities('<!ENTITY e0 "x">' + inner, f"<p>&e{count - 1};</p>")


def stated(count):
    return TURTLE + "".join(f":s{start} :p {each(':#', min(1000, count - start), ',')} .\n"
                            for start in range(0, count, 1000))


def hierarchy(pairs):
    return TURTLE + "".join(f":{i} s:subClassOf :{i + 1} .\n" for i in range(math.isqrt(2 * pairs) + 1))


def layers(steps):
    """Three layers of classes, each class below all of the next layer: many ways to few triples."""
    width = math.ceil(steps ** (1 / 3))
    return TURTLE + "".join(f":{low}{i} s:subClassOf {each(f':{high}#', width, ',')} .\n"
                            for low, high in ("ab", "bc") for i in range(width))


ONTOLOGIES = [
    Limit("ontology", 64 * MIB, RDF, Hole, far=1 << 33, exact=False),
    Limit("brackets", 128, RDF, lambda n: f"{TURTLE}:a :p {'[ :p ' * n}1{']' * n} .", far=5000000),
    Limit("elements", 128, "kbnctl rdf in.rdf",
          lambda n: XML.format("<A>" + '<p r:parseType="Resource">' * (n - 2) + "</p>" * (n - 2) + "</A>"),
          far=1000000),
    Limit("IRI", 8 * KIB, RDF, lambda n: f"{TURTLE}:a :p <{padded('x:', n, filler='i')}> .", far=20 * MIB),
    Limit("language tag", 128, RDF, lambda n: f'{TURTLE}:a :p "x"@{"e" * n} .', far=20 * MIB),
    Limit("terms", 128 * MIB, RDF,
          lambda n: f"@prefix : <x:{'i' * 8000}> . :a :p {each(':#', n // 8000 + 1, ',')} .", "128 MiB",
          far=1 << 33, heavy=True, exact=False),
    Limit("entity", 8 * KIB, "kbnctl rdf in.rdf",
          lambda n: with_entities(f'<!ENTITY e "{"x" * n}">', "<p>&e;</p>"), "8 KiB"),
    Limit("entity's levels", 8, "kbnctl rdf in.rdf", nested_entities, far=10000),
    Limit("entities' uses", 64 * MIB, "kbnctl rdf in.rdf",
          lambda n: with_entities(f'<!ENTITY e "{"x" * 8000}">', "<p>&e;</p>" * (n // 8000 + 1)),
          "entities expand",
          far=1 << 33, heavy=True, exact=False),
    Limit("elements and attributes", 1000000, "kbnctl rdf in.rdf",
          lambda n: XML.format("<A>" + "\n <p>1</p>" * (n - 4) + "</A>"), far=6000000, heavy=True),
    Limit("comments and instructions", 1000000, "kbnctl rdf in.rdf",
          lambda n: XML.format("<?a?>" * (n % 2) + " <!----> <?a?>" * (n // 2 - 2) + "<A/>"), far=9000000),
    Limit("stated triples", 1000000, RDF, stated, far=12000000, heavy=True),
    Limit("entailed triples", 1000000, RDF, hierarchy, far=10 ** 10, heavy=True, exact=False),
    Limit("steps of reasoning", 10000000, RDF, layers, far=100000000, heavy=True, exact=False),
]

SERIES, LINKS = "time,from,to,rtt_ms\n", "from,to,rtt_ms\n"
SIMULATE, TREE = "kbnctl simulate in.csv", "kbnctl tree in.csv --root a --members b"
IMPORT = "kbnctl --url http://127.0.0.1:1 --token-file a.token import in.csv"
TESTS = "kbnctl rules test --config a.conf in.xml"
MATCH = "kbnctl match --filters in.txt"


def links(count):
    return LINKS + "".join(f"s{i // 1000},t{i % 1000},1\n" for i in range(count))


def capture(connections):
    def packet(number):
        ip = struct.pack(">BBHHHBBHII", 0x45, 0, 40, 0, 0, 64, 6, 0, 0x0a000000 + number, 0x0b000001)
        tcp = struct.pack(">HHIIBBHHH", 40000, 1883, 1, 0, 0x50, 2, 1000, 0, 0)
        return struct.pack("<IIII", 1, number % 1000000, 40, 40) + ip + tcp
    header = struct.pack("<IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 101)
    return header + b"".join(map(packet, range(connections)))


def pcapng(block_size):
    def block(kind, body):
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)
    return (block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1)) + block(1, struct.pack("<II", 1, 0))
            + block(0xbad, bytes(-(-block_size // 4) * 4 - 12)))


def timetable(stop_times):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as feed:
            for name, text in [("agency", "agency_timezone\nUTC\n"), ("stops", "stop_id\ns\n"),
                               ("routes", "route_id\nr\n"), ("trips", "trip_id,route_id\nt,r\n"),
                               ("stop_times", "trip_id,stop_sequence\n" + "t,1\n" * (stop_times - 1))]:
                feed.writestr(f"{name}.txt", text)
    return write


COMMANDS = [
    Limit("CSV row", 64 * KIB, SIMULATE, lambda n: f"x,{SERIES}{padded('', n, ',0,a,b,1')}\n", "64 KiB",
          far=100 * MIB),
    Limit("CSV columns", 256, SIMULATE, lambda n: each("c#,", n - 4) + SERIES, far=9000),
    Limit("lines above a header", 100, SIMULATE, lambda n: "title\n" * n + SERIES, far=1000000),
    Limit("imported links", 500000, IMPORT, links, far=5000000, heavy=True, exact=False),
    Limit("imported links of a broker", 10000, IMPORT, lambda n: LINKS + each("a,b#,1\n", n), far=400000,
          exact=False),
    Limit("simulated rows", 10000000, SIMULATE, lambda n: SERIES + "0,a,b,17.214\n" * (n - 1), far=30000000,
          heavy=True, exact=False),
    Limit("simulated brokers", 4096, SIMULATE, lambda n: SERIES + each("0,a,b#,1\n", n - 1), far=1000000),
    Limit("rule tests", 4 * MIB, TESTS, Hole, far=1 << 33, exact=False),
    Limit("repeats", 1000000, TESTS,
          lambda n: f'<tests><test name="t"><repeat times="{n}" every="1s"/></test></tests>', exact=False),
    Limit("nested repeats", 1000000, TESTS,
          lambda n: f'<tests><test name="t"><repeat times="1000" every="1h"><repeat times="{n // 1000 + 1}" '
          'every="1s"><report broker="a"><link to="b" rtt_ms="1"/></report></repeat></repeat></test></tests>',
          far=999999000, exact=False),
    Limit("links of a tree", 500000, TREE, links, far=5000000, heavy=True, exact=False),
    Limit("brokers of a tree", 16384, TREE, lambda n: LINKS + "a,b,1\n" + each("a,b#,1\n", n - 2)),
    Limit("cost", 10 ** 9, TREE, lambda n: f"{LINKS}a,b,{n}\n", "1e9"),
    Limit("filters", 1000000, MATCH, lambda n: each("a = # AND b > #\n", n), far=3000000, heavy=True,
          exact=False),
    Limit("file of filters", 128 * MIB, MATCH, Hole, far=1 << 33, exact=False),
    Limit("line to match", 16 * MIB, "kbnctl match --filters a.filter", lambda n: padded("{", n, "}") + "\n",
          "16 MiB", far=200 * MIB, heavy=True),
    Limit("included files", 1000, "kbnctl convert in.conf",
          lambda n: {"in.conf": "include_dir d\n", **{f"d/{i}.conf": "" for i in range(n)}}, exact=False),
    Limit("bridges", 10000, "kbnctl convert in.conf",
          lambda n: each("connection c#\naddress h#\ntopic t both\n", n - 1), far=80000, exact=False),
    Limit("topics of a bridge", 1000, "kbnctl convert --force in.conf",
          lambda n: "connection c\naddress h\n" + each("topic t# both\n", n), far=200000),
    Limit("chains of bridges", 250000, "kbnctl convert --force in.conf",
          lambda n: each("connection c#\naddress h#\ntopic t both\n", math.isqrt(n)), far=10 ** 7,
          exact=False),
    Limit("steps of a conversion", 50000000, "kbnctl convert --force in.conf",
          lambda n: "connection c\naddress h\n"
          + each("topic +/a#/+ out 0 x/ y#/\ntopic b#/+/+ out 0 x/ z/\n", 500), exact=False),
    Limit("connections", 250000, "kbnctl pcap in.pcap", capture, heavy=True, exact=False),
    Limit("pcapng block", 16 * MIB, "kbnctl pcap in.pcapng", pcapng, "16 MiB", heavy=True),
    Limit("line of a stream file", 32 * MIB, "kbn-bench feed in.stream",
          lambda n: padded("0 x", n, "x") + "\n", "32 MiB", far=100 * MIB, heavy=True),
    Limit("snapshot", 64 * MIB, "kbn-bench convert in.pb", Hole, far=1 << 33, exact=False),
    Limit("stop times", 20000000, "kbn-bench convert --timetable in.zip a.nt", timetable, heavy=True,
          exact=False),
    Limit("file to compare", 512 * MIB, "kbn-bench compare a.nt in.rows", Hole, far=1 << 33, exact=False),
]

FILTERS = [
    Limit("filter", 8192, MATCH, lambda n: padded("a =", n, "1"), far=20 * MIB),
    Limit("name in a filter", 256, MATCH, lambda n: "n" * n + " = 1"),
    Limit("nesting of a filter", 32, MATCH, lambda n: "(" * n + "a = 1" + ")" * n, far=4000),
    Limit("items of a bag", 64, MATCH, lambda n: f"a SUBBAG ({each('#', n, ',')})", far=1500),
]

QUERY, WINDOW = "kbnctl stream in.rq", "FROM STREAM <x:s> [RANGE 1s]"
FEED = "kbnctl stream a.rq"


def ask(where, windows=WINDOW):
    return f"ASK {windows} WHERE {{ {where} }}"


def product(options):
    """A query whose matches multiply, over one moment's triples."""
    return {"in.rq": f"SELECT (COUNT(*) AS ?n) {WINDOW} WHERE {{ ?a ?p ?b . ?c ?p ?d . ?e ?p ?f {options} }}",
            "stdin": each("0 <x:s#> <x:p> <x:o#> .\n", 5000)}


QUERIES = [
    Limit("query", 64 * KIB, QUERY, lambda n: padded(ask("?s ?p ?o"), n), "64 KiB", far=200 * KIB),
    Limit("nesting of a query", 64, QUERY, lambda n: ask("{" * (n - 2) + "?s ?p ?o" + "}" * (n - 2)),
          far=30000),
    Limit("levels of an expression", 128, QUERY, lambda n: ask(f"?s ?p ?o FILTER(?o{'+?o' * n})"),
          far=20000),
    Limit("variables", 128, QUERY, lambda n: ask("?s <x:p> " + each("?o#", n - 1, ",")), far=8000),
    Limit("patterns of a query", 256, QUERY, lambda n: ask("?s <x:p> " + each("#", n - 1, ",")), far=10000),
    Limit("windows", 8, QUERY, lambda n: ask("?s ?p ?o", each("FROM STREAM <x:#> [RANGE 1s] ", n))),
    Limit("range over step", 1000000, QUERY,
          lambda n: ask("?s ?p ?o", f"FROM STREAM <x:s> [RANGE {n}ms STEP 1ms]"), far=10 ** 10),
    Limit("arguments", 32, QUERY, lambda n: ask(f"?s ?p ?o FILTER(CONCAT({','.join(['?o'] * n)}))")),
    Limit("--memory", 64 * MIB, QUERY + " --memory 64MiB", lambda n: product(""), "64 MiB", exact=False),
    Limit("--work", 10000, QUERY + " --work 10000", lambda n: product(""), exact=False),
    Limit("line of triples", MIB, FEED, lambda n: padded('0 <x:s> <x:p> "', n, '" .') + "\n", "1 MiB",
          far=200 * MIB, exits=(0,)),
    Limit("time of a triple", 10 ** 15, FEED, lambda n: f"{n} <x:s> <x:p> <x:o> .\n", "10^15", far=10 ** 30,
          exits=(0,)),
]

BESIDE = {"a.conf": SITE, "a.token": "t", "a.filter": "a = 1", "a.rq": ask("?s ?p ?o"), "a.nt": "",
          "stdin": ""}


def lay_out(folder, limit, size):
    made = limit.make(size)
    name = next((word for word in limit.command.split() if word.startswith("in.")), "stdin")
    for name, content in {**BESIDE, **(made if isinstance(made, dict) else {name: made})}.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if callable(content):
            content(path)
            continue
        with open(path, "wb") as file:
            if isinstance(content, Hole):
                file.truncate(content)
            else:
                file.write(content.encode() if isinstance(content, str) else content)


def attempt(folder, limit, cap=()):
    program, *arguments = limit.command.split()
    with open(folder / "stdin") as source, open(folder / "stdout", "w") as sink:
        done = subprocess.run([*cap, BIN / program, *arguments], cwd=folder, stdin=source, stdout=sink,
                              stderr=subprocess.PIPE, text=True, timeout=PATIENCE)
    assert_no_sanitizer_report(done.stderr)
    return done


@pytest.mark.parametrize("limit", [pytest.param(limit, id=limit.name, marks=[HEAVY] * limit.heavy)
                                   for limit in MESH + ONTOLOGIES + COMMANDS + FILTERS + QUERIES])
def test_one_more_is_refused(limit, tmp_path):
    named = naming(limit.words or limit.most)
    if limit.exact and LARGE:
        lay_out(tmp_path, limit, limit.most)
        done = attempt(tmp_path, limit)
        assert done.returncode == 0 and not named.search(done.stderr), done.stderr
    for size in [limit.most + 1] + [limit.far] * (LARGE and limit.far > 0):
        lay_out(tmp_path, limit, size)
        with stopwatch(f"{limit.name}: {size}"):
            done = attempt(tmp_path, limit, CAP)
        assert done.returncode in limit.exits, done.stderr
        assert named.search(done.stderr), done.stderr
    shutil.rmtree(tmp_path)


@HEAVY
def test_a_query_stops_by_default_before_the_cap(tmp_path):
    """It is not timed: a query may work for as long as it likes before it holds too much."""
    limit = Limit("memory", 256 * MIB, QUERY, lambda n: product(""))
    lay_out(tmp_path, limit, limit.most)
    assert "256 MiB" in attempt(tmp_path, limit, CAP).stderr
