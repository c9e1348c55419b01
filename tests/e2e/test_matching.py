"""kbnctl match and kbnctl tree."""
import ast
import json
import operator

from harness import run, shared_data

LINKS = "from,to,rtt_ms,cost\nr,hub,40,10\nhub,a,40,1\nhub,\"b, c\",40,1\nr,a,20,9\nr,\"b, c\",21,9\nz,r,1,\n"


def test_match_numbers_lines_and_names_every_bad_filter(tmp_path):
    filters = tmp_path / "filters.txt"
    filters.write_text("n > 1\r\n\r\n# a note\r\nort = 'Zürich'\r\nn IS NULL\r\n", encoding="utf-8-sig")
    done = run("kbnctl", "match", "--filters", filters,
               input='{"n": 2, "ort": "Zürich"}\r\n{"n": 0}\nnot json\n{"n": 3}')
    assert done.stdout == "1 4\n\n5\n1\n" and "line 3 is not JSON" in done.stderr
    filters.write_text("n >\nn = 1\ntype IS_A brick:Sensor\n")
    errors = run("kbnctl", "match", "--filters", filters, input="", expect=2).stderr
    assert "filters.txt:1: column 4" in errors and "filters.txt:3: column 11" in errors and "brick" in errors


def test_match_agrees_with_python_on_the_benchmarks_attributes(tmp_path):
    run("kbn-bench", "match", "--filters", 3000, "--messages", 150, "--ranges", 90, "--write", tmp_path)
    compare = {"=": operator.eq, "<": operator.lt, ">": operator.gt}
    filters = [[(name, compare[sign], ast.literal_eval(value))
                for name, sign, value in map(str.split, line.split(" AND "))]
               for line in (tmp_path / "attributes.filters").read_text().splitlines()]
    lines = (tmp_path / "attributes.jsonl").read_text()
    expected = [" ".join(str(number) for number, tests in enumerate(filters, 1)
                         if all(key in message and test(message[key], value) for key, test, value in tests))
                for message in map(json.loads, lines.splitlines())]
    done = run("kbnctl", "match", "--filters", tmp_path / "attributes.filters", input=lines)
    assert done.stdout.splitlines() == expected and any(expected)


def test_match_knows_what_brick_means(tmp_path):
    filters = tmp_path / "filters.txt"
    filters.write_text("type IS_A brick:Temperature_Sensor AND value > 30\ntype IS_A brick:Sensor\n")
    messages = [("brick:Zone_Air_Temperature_Sensor", 31), ("brick:Zone_Air_Temperature_Sensor", 30),
                ("https://brickschema.org/schema/1.1/Brick#CO2_Sensor", 900), ("brick:Chiller", 40)]
    done = run("kbnctl", "match", "--filters", filters, "--ontology",
               shared_data("ontologies", "brick", "Brick.ttl"),
               input="".join(json.dumps({
                   "type": kind,
                   "value": value}) + "\n" for kind, value in messages))
    assert done.stdout == "1 2\n2\n2\n\n"


def test_a_tree_is_cheap_within_its_bound_or_else_fastest():
    def tree(*options, members='a,"b, c"', expect=0):
        return run("kbnctl", "tree", "-", "--root", "r", "--members", members, *options, input=LINKS,
                   expect=expect)

    direct = 'parent,child\nr,a\nr,"b, c"\n'
    assert tree().stdout == tree("--max-delay", "40ms").stdout == 'parent,child\nr,hub\nhub,a\nhub,"b, c"\n'
    assert (tree("--max-delay", "10.5ms").stdout, tree("--max-delay", "10.5ms").stderr) == (direct, "")
    late = tree("--max-delay", "10ms")
    assert late.stdout == direct and '"b, c" is at least 10.5 ms away' in late.stderr
    assert 'no path leads from "r" to "z"' in tree(members="z", expect=1).stderr
    assert 'no link has a broker "y"' in tree(members="y", expect=1).stderr
