"""kbnctl stream on the W3C's SPARQL cases and CSRBench, and as a user meets it."""
import csv
import json
import re
import subprocess
from collections import Counter

import pytest

from harness import BIN, ROOT, run, shared_data

XSD = "http://www.w3.org/2001/XMLSchema#"
NUMBERS = {XSD + name for name in ("integer", "decimal", "float", "double")}


def stream(*arguments, lines="", **options):
    done = run("kbnctl", "stream", *arguments, input=lines, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def canonical(row, by_value):
    """Blank nodes lose their labels. With by_value, numbers lose their spelling, and keep their type."""
    def term(cell):
        datatype = cell.get("datatype", XSD + "string")
        value = f"{float(cell['value']):.12g}" if by_value and datatype in NUMBERS else cell["value"]
        language = cell.get("xml:lang", "").lower()
        return cell["type"], "" if cell["type"] == "bnode" else value, datatype, language
    return tuple(sorted((name, term(cell)) for name, cell in row.items()))


def passes(folder, case, entailed):
    query, data = folder / case["query"], folder / case["data"]
    files = [] if case["data"] == "-" else ["--static", data] + ["--ontology", data] * entailed
    (result,), _ = stream(query, "--base", case["base"], *files)
    expected = json.loads((folder / case["expected"]).read_text())
    if "boolean" in expected:
        return result["boolean"] == expected["boolean"] == bool(result["rows"])
    computed = bool(re.search(r"\bAS\b", query.read_text(), re.IGNORECASE))
    found, wanted = ([canonical(row, computed) for row in rows]
                     for rows in (result["rows"], expected["results"]["bindings"]))
    return found == wanted if case["compare"] == "ordered" else Counter(found) == Counter(wanted)


@pytest.mark.parametrize("suite", ["sparql", "sparql-entailment"])
def test_w3c_cases(suite):
    folder = shared_data("rdf", suite)
    cases = list(csv.DictReader((folder / "cases.tsv").read_text().splitlines(), delimiter="\t"))
    assert cases and [case["name"] for case in cases if not passes(folder, case, suite != "sparql")] == []


def test_csrbench_gives_the_expected_windows():
    folder = shared_data("streams", "csrbench")
    lines = "".join(f"{int(path.stem[5:]) * 1000} {triple}\n"
                    for path in sorted((folder / "data").glob("*.ttl"))
                    for triple in run("kbnctl", "rdf", path).stdout.splitlines())
    queries = sorted(folder.glob("q*.rq"))
    assert queries

    def windows(results):
        return [(each["open"], each["close"], Counter(canonical(row, True) for row in each["rows"]))
                for each in results]
    for query in queries:
        size, step = re.match(r"# RANGE (\d+) ms, STEP (\d+) ms", query.read_text()).groups()
        found, errors = stream(query, "--range", f"{size}ms", "--step", f"{step}ms", lines=lines)
        expected = map(json.loads, query.with_suffix(".expected.jsonl").read_text().splitlines())
        assert windows(found) == windows(expected) and not errors, query.name


@pytest.fixture
def count(tmp_path):
    path = tmp_path / "count.rq"
    path.write_text("SELECT (COUNT(*) AS ?n) FROM STREAM <e:in> [RANGE 1s STEP 1s] { ?s ?p ?o }")
    return path


def counts(results):
    return [(result["open"], int(result["rows"][0]["n"]["value"])) for result in results]


def test_bad_and_late_lines_are_named_and_counted_and_the_stream_goes_on(count):
    lines = ["\ufeff10 <e:a> <e:p> <e:b> .\r", "", "# a comment", "<e:a> <e:p> <e:b> .", "20 <e:a> <e:p> .",
             f'30 <e:a> <e:p> "{"x" * 3_000_000}" .', '1500\t_:b <e:p> "caf\\u00e9"@fr .',
             "40 <e:a> <e:p> <e:late> .", "1200 <e:a> <e:p> <e:unordered> ."]
    results, errors = stream(count, lines="\n".join(lines))
    assert counts(results) == [(0, 1), (1000, 2)]
    assert re.findall(r"line (\d+): ", errors) == ["4", "5", "6", "8"]
    assert "4 triples read, 1 late; 3 bad lines skipped" in errors
    results, errors = stream(count, "--lateness", "2s", lines="\n".join(lines))
    assert counts(results) == [(0, 2), (1000, 2)] and "0 late" in errors


def test_times_since_1970_start_at_the_first_triple(count):
    results, _ = stream(count, lines="1707397157500 <e:a> <e:p> <e:b> .\n1707397159000 <e:a> <e:p> <e:b> .\n")
    assert counts(results) == [(1707397157000, 1), (1707397158000, 0), (1707397159000, 1)]


def test_a_live_pipe_gets_each_window_as_it_closes(count):
    command = [BIN / "kbnctl", "stream", count]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live:
        live.stdin.write(b"1 <e:a> <e:p> <e:b> .\n1000 <e:a> <e:p> <e:b> .\n")
        live.stdin.flush()
        assert counts([json.loads(live.stdout.readline())]) == [(0, 1)]
        live.communicate()
    assert live.returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_query_works_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "q.rq").write_bytes('# été\r\nselect\u00a0?s\r\n{ ?s <e:p> "café" }'.encode(encoding))
    results, _ = stream(tmp_path / "q.rq", "--range", "1s", lines='5 <e:a> <e:p> "café" .\n')
    assert results == [{"time": 5, "rows": [{"s": {"type": "uri", "value": "e:a"}}]}]


def test_a_wrong_query_or_option_runs_nothing(tmp_path, count):
    (tmp_path / "q.rq").write_text("SELECT *\nWHERE { ?s <e:p>+ ?o }")
    results, errors = stream(tmp_path / "q.rq", "--range", "1s", lines="1 <e:a> <e:p> <e:b> .\n", expect=2)
    assert not results and "q.rq:2:17: of property paths" in errors
    for options, cause in ((["--step", "1s"], "needs --range"), (["--range", "5"], "has no unit"),
                           (["--range", "1s"], "a window of its own")):
        assert cause in stream(count, *options, expect=2)[1]


def test_a_term_that_seems_mistyped_gets_a_warning_and_still_matches(tmp_path):
    (tmp_path / "o.ttl").write_text("<e:a> a <e:Sensor> .")
    (tmp_path / "q.rq").write_text("SELECT ?s { ?s <e:kind> <e:Senser> }")
    results, errors = stream(tmp_path / "q.rq", "--ontology", tmp_path / "o.ttl", "--range", "1s",
                             lines="1 <e:b> <e:kind> <e:Senser> .\n")
    assert len(results) == 1 and "warning: unknown term <e:Senser>; did you mean <e:Sensor>?" in errors


@pytest.mark.parametrize("query, warning", [
    ("SELECT ?s { ?s <e:p> ?value FILTER(?val > 1) }", "nothing gives ?val a value; did you mean ?value?"),
    ("SELECT ?x { ?s <e:p> ?v }", "nothing gives ?x a value"),
    ("SELECT ?x { ?s <e:p> ?v } GROUP BY ?x", "nothing gives ?x a value"),
    ("SELECT ?s { ?s <e:p> ?v } GROUP BY ?s HAVING (?v > 1)",
     "?v is neither in GROUP BY nor inside an aggregate"),
    ("SELECT ?s { ?s <e:p> ?v } GROUP BY ?s ORDER BY ?v",
     "?v is neither in GROUP BY nor inside an aggregate"),
    ("SELECT ?k (SUM(?v) AS ?n) { ?s <e:p> ?v } GROUP BY (STR(?s) AS ?k) "
     "HAVING (?n > MIN(?v)) ORDER BY ?k", ""),
    ("SELECT ?s { ?s <e:p> [] MINUS { ?s ?a 1 } FILTER NOT EXISTS { ?s ?b ?c FILTER(?c) } }", ""),
    ("SELECT * { { ?s <e:p> ?a } UNION { VALUES ?b { 1 } } OPTIONAL { BIND(1 AS ?c) } } ORDER BY ?c", "")])
def test_a_variable_that_can_have_no_value_gets_a_warning(tmp_path, query, warning):
    (tmp_path / "q.rq").write_text(query)
    assert stream(tmp_path / "q.rq")[1] == (warning and f"kbnctl stream: warning: {warning}\n")


@pytest.mark.parametrize("test, cause", [
    ("?b - ?a < 'PT1H'^^xsd:dayTimeDuration", "1:31: ordering xsd:dayTimeDuration is not supported"),
    ("?b < ?a + 'PT1H'^^xsd:duration", "1:31: calculating with xsd:duration is not supported"),
    ("'2024-01-01'^^xsd:date - ?a", "calculating with xsd:date is not supported"),
    ("?a >= '10:00:00'^^xsd:time", "ordering xsd:time is not supported"),
    ("?a > '2024-01-01'^^xsd:date && ?b != 'PT1H'^^xsd:duration", "")])
def test_what_cannot_be_done_with_times_is_refused(tmp_path, test, cause):
    (tmp_path / "q.rq").write_text(f"ASK {{ ?a ?p ?b FILTER({test}) }}")
    assert cause in stream(tmp_path / "q.rq", expect=2 if cause else 0)[1]


def test_a_query_that_outgrows_its_memory_stops_with_the_windows_before_it_intact(count):
    lines = "0 <e:a> <e:p> <e:b> .\n" + "".join(f"1000 <e:a> <e:p> <e:{n}> .\n" for n in range(9000))
    results, errors = stream(count, "--memory", "1MiB", lines=lines, expect=1)
    assert counts(results) == [(0, 1)] and "outgrew its memory bound of 1 MiB" in errors


def test_the_manuals_examples_work(tmp_path):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/streams.md").read_text(), re.DOTALL)
    query, links, lines, result, windowed = blocks[:5]
    for name, text in (("query.rq", query), ("links.ttl", links), ("windowed.rq", windowed)):
        (tmp_path / name).write_text(text)
    assert stream("query.rq", "--static", "links.ttl", lines=lines, cwd=tmp_path)[0] == [json.loads(result)]
    lines = "".join(f"0 _:s <http://example.org/{rest} .\n"
                    for rest in ("of> <http://example.org/a>", f'rtt> "151"^^<{XSD}integer>'))
    (window,), _ = stream("windowed.rq", "--static", "links.ttl", lines=lines, cwd=tmp_path)
    assert (window["close"], window["rows"][0]["mean"]["value"]) == (60000, "151")
