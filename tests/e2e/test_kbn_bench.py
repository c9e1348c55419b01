"""`kbn-bench kbn` fails by itself if a site is left out, or the tables disagree with the evaluator."""
import pytest

from harness import run

BELOW = "<http://www.w3.org/2000/01/rdf-schema#subClassOf>"
SMALL = "--brokers", 40, "--publishers", 5, "--filters", 300, "--rate", 5, "--replan", 40, "--seconds", 40


def link_costs(*options):
    rows = [line.split("|") for line in run("kbn-bench", "kbn", *SMALL, *options).stdout.splitlines()]
    return {row[1].strip(): float(row[2]) for row in rows[5:]}


@pytest.mark.parametrize("topology", ["random", "clustered"])
def test_pruned_channels_cost_less_than_the_routes_and_the_seed_decides_all(topology):
    options = "--topology", topology, "--predicates", 2, "--active", 30, "--idle", 10
    costs = link_costs(*options)
    assert costs["Pruned channels"] < costs["Shortest paths from each source"] < costs["Unicast"]
    assert costs == link_costs(*options) != link_costs(*options, "--seed", 2)


def test_it_takes_a_topology_in_two_pieces_and_a_real_ontology(tmp_path):
    links = [(a, b) for pair in ("ab", "bc", "ca", "xy") for a, b in (pair, reversed(pair))]
    (tmp_path / "links.csv").write_text("from,to,rtt_ms\n" + "".join(f"{a},{b},10\n" for a, b in links))
    (tmp_path / "kinds.ttl").write_text("".join(
        f"<urn:c{n}> {BELOW} <urn:c{n // 3}> .\n" for n in range(1, 30)))
    costs = link_costs("--topology", tmp_path / "links.csv", "--ontology", tmp_path / "kinds.ttl")
    assert 0 < costs["Pruned channels"] <= 20


def test_nothing_is_sent_to_subscribers_who_share_no_word_with_the_publishers():
    assert set(link_costs("--overlap", 0, "--types", "0,1,0,0,0,0", "--operators", "1,0,1,0").values()) == {0}


def test_live_routers_deliver_the_workload_exactly(sites, tmp_path):
    run("kbn-bench", "kbn", "--classes", 100, "--write-ontology", tmp_path / "made-up.ttl")
    mesh = sites("ab bc")
    mesh.extra = "[knowledge]\nontologies = made-up.ttl\nsubscribable = bench/#\n"
    mesh.start()
    urls = ",".join(f"mqtt://127.0.0.1:{mesh.ports[name]}" for name in "abc")
    table = run("kbn-bench", "kbn", "--classes", 100, "--live", urls, "--filters", 150, "--predicates", 2,
                "--rate", 50, "--seconds", 2, "--active", 10, "--idle", 2).stdout
    assert table.endswith("| 0 | 0 | 0 |\n")


@pytest.mark.parametrize("option, value", [("--types", "1,2"), ("--types", "0,0,0,0,0,0"), ("--rate", "0")])
def test_a_setting_out_of_range_is_named(option, value):
    assert option in run("kbn-bench", "kbn", option, value, expect=2).stderr
