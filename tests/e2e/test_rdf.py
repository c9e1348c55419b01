"""kbnctl rdf on the W3C's cases and on real ontologies. Expected graphs are read here, not by the product."""
import csv
import re
import subprocess
from collections import Counter

import pytest

from harness import BIN, assert_no_sanitizer_report, run, shared_data

TERM = re.compile(r'<[^>]*>|_:[^\s<]*[^\s.<]|"(?:[^"\\]|\\.)*"(?:@[\w-]+|\^\^<[^>]*>)?|#.*')
TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
SUBCLASS = "<http://www.w3.org/2000/01/rdf-schema#subClassOf>"


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def canonical(term):
    term = re.sub(r'"@[\w-]+$', lambda tag: tag[0].lower(), term)
    term = term.removesuffix("^^<http://www.w3.org/2001/XMLSchema#string>")
    return re.sub(r"\\(u.{4}|U.{8}|.)", lambda escape: escape[0].encode().decode("unicode_escape"), term)


def graph(text):
    terms = [canonical(term) for term in TERM.findall(text) if term[0] != "#"]
    return set(zip(terms[0::3], terms[1::3], terms[2::3], strict=True))


def embeds(wanted, found, one_to_one, names={}):
    """Whether some naming of its blank nodes makes the list `wanted` a part of `found`."""
    if not wanted:
        return True
    first = min(wanted, key=lambda triple: sum(term[0] == "_" and term not in names for term in triple))
    for candidate in found:
        tried = dict(names)
        if all((tried.setdefault(a, b) if a[0] == "_" else a) == b for a, b in zip(first, candidate)):
            distinct = len({name for name in tried.values() if name[0] == "_"}) == len(tried)
            if (distinct or not one_to_one) and embeds(wanted - {first}, found, one_to_one, tried):
                return True
    return False


def passes(folder, case):
    kind, path = case["kind"], folder / case["input"]
    entail = ["--entail", "basic"] if "entail" in kind else []
    done = subprocess.run([BIN / "kbnctl", "rdf", "--base", case["base"], *entail, path], capture_output=True)
    assert_no_sanitizer_report(done.stderr.decode())
    if kind == "reject":
        located = re.search(rf"{path.name}:\d+: \S", done.stderr.decode())
        return done.returncode == 1 and not done.stdout and located
    if done.returncode or kind == "accept":
        return not done.returncode
    found, expected = graph(done.stdout.decode()), folder / case["expected"]
    if entail:
        wanted = graph(run("kbnctl", "rdf", "--base", case["base"], expected).stdout)
        return embeds(wanted, found, False) == (kind == "entails")
    wanted = graph(expected.read_bytes().decode())
    return len(wanted) == len(found) and embeds(wanted, found, True)


@pytest.mark.parametrize("suite", ["ntriples", "turtle", "rdfxml", "entailment"])
def test_w3c_cases(suite):
    folder = shared_data("rdf", suite)
    cases = table(folder / "cases.tsv")
    assert cases and [case["name"] for case in cases if not passes(folder, case)] == []


def test_closures_of_real_ontologies():
    folder = shared_data("ontologies")
    for row in table(folder / "closure.tsv"):
        files = [folder / name for name in row["files"].split(" + ")]
        lines = run("kbnctl", "rdf", "--entail", "basic", *files).stdout.split("\n")[:-1]
        closure = [line.split(" ") for line in lines]
        pairs = sum(p == SUBCLASS and s[0] == o[0] == "<" for s, p, o, *_ in closure)
        assert (run("kbnctl", "rdf", *files).stdout.count("\n"), len(closure), pairs) == (
            int(row["triples"]), int(row["closure_triples"]), int(row["named_subclass_pairs"])), row["files"]
        if files[-1].name == "soda_brick.ttl":
            counts = Counter(o[1:-1] for s, p, o, *_ in closure if p == TYPE and "building_example#" in s)
            expected = table(folder / "brick/soda_brick.instances.tsv")
            assert {each["class"]: counts[each["class"]] for each in expected} == {
                each["class"]: int(each["instances"]) for each in expected}


def test_files_merge_and_a_mapping_is_one_more(tmp_path):
    (tmp_path / "a b.ttl").write_text("<#t1> a <v:Thermo>; <v:in> _:room .")
    mapping = "_:room a <v:Room>. <v:Thermo> <http://www.w3.org/2002/07/owl#equivalentClass> <w:Temp> ."
    sensor = f"<{(tmp_path / 'a b.ttl').as_uri()}#t1>"
    for level, mapped in ("basic", False), ("full", True):
        done = run("kbnctl", "rdf", "--entail", level, tmp_path / "a b.ttl", "-", input=mapping)
        found = graph(done.stdout)
        assert ((sensor, TYPE, "<w:Temp>") in found) == mapped
        assert len({term for triple in found for term in triple if term[0] == "_"}) == 2
    assert "basic or full" in run("kbnctl", "rdf", "--entail", "owl", "-", expect=2).stderr


def test_a_url_is_not_taken_for_a_missing_file():
    assert "no URL is fetched" in run("kbnctl", "rdf", "http://127.0.0.1/Brick.ttl", expect=1).stderr
