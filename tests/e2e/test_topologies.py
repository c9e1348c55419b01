"""Imported topologies give exactly the cheapest routes."""
import csv
import itertools
import math
import random

import pytest
from harness import shared_data, wait_for

SHARED = [f"topologies/{name}" for name in ("abilene", "as2200", "cogentco", "deutschetelekom", "geant2012",
                                            "janetbackbone", "kdl", "nsfnet", "ussignal")]
SHARED += ["latency/matrices/gcp-20", "latency/matrices/planetlab-60"]


def walk(brokers, source, target):
    """Follows the map's next hops. Returns the cost in microseconds and the first hop, or two Nones."""
    path = []
    while source != target:
        hop = brokers[source]["next_hops"][brokers[target]["index"]]
        if hop == "-":
            return None, None
        path.append(brokers[source]["links"][int(hop)])
        assert len(path) < len(brokers), "a loop"
        source = path[-1]["to"]
    return sum(round(link["cost"] * 1000) for link in path), path[0]["to"]


def assert_routes(aggregator, links_path, expected):
    """`expected` has (from, to, cost in microseconds or None, the right next hops)."""
    aggregator.kbnctl("import", links_path)
    source, target = next(row[:2] for row in expected if row[2] is not None)
    wait_for(lambda: target in aggregator.routes(source), "the first plan")
    brokers = {broker["id"]: {**broker, "index": index, "next_hops": broker["next_hops"].split()}
               for index, broker in enumerate(aggregator.get("/api/v1/map", format="json").json["brokers"])}
    # The map has every pair in one answer. Tables spell out each path, so only some are read.
    sources = sorted({row[0] for row in expected})
    tables = {source: aggregator.routes(source) for source in sources[::len(sources) // 12 + 1]}
    for source, target, cost, next_hops in expected:
        walked_cost, hop = walk(brokers, source, target)
        assert walked_cost == cost and (cost is None or hop in next_hops), (source, target)
        if source in tables:
            route = tables[source].get(target)
            told = (round(route["cost"] * 1000), route["next"]) if route else (None, None)
            assert told == (cost, hop), (source, target)


def write_quoted(path, rows):
    """Some sites differ only by a blank at the end of their names, which a cell keeps only in quotes."""
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


@pytest.mark.parametrize("name", SHARED)
def test_a_public_topology(start_aggregator, tmp_path, name):
    with open(shared_data(f"{name}.expected.csv"), encoding="utf-8", newline="") as file:
        expected = [(row["from"], row["to"], round(float(row["cost_ms"]) * 1000) if row["cost_ms"] else None,
                     row["next_hops"].split("|")) for row in csv.DictReader(file)]
    with open(shared_data(f"{name}.csv"), encoding="utf-8", newline="") as file:
        write_quoted(tmp_path / "links.csv", csv.reader(file))
    assert_routes(start_aggregator(), tmp_path / "links.csv", expected)


def test_a_generated_topology_with_one_way_links_and_an_island(aggregator, tmp_path):
    chance = random.Random(1)
    mainland = [f"site {number}" for number in range(20)] + ["site 0 ", "Zürich, CH", "R&D <\"1\">", "42"]
    weights = {(a, b): chance.randrange(100, 90000) for a in mainland for b in chance.sample(mainland, 3)
               if a != b}
    weights.update({("isle a", "isle b"): 5000, ("isle b", "isle a"): 7000})
    sites = mainland + ["isle a", "isle b"]
    cost = {(a, b): 0 if a == b else weights.get((a, b), math.inf) for a in sites for b in sites}
    for middle, a, b in itertools.product(sites, repeat=3):
        cost[a, b] = min(cost[a, b], cost[a, middle] + cost[middle, b])
    expected = [(a, b, None if cost[a, b] == math.inf else cost[a, b],
                 [hop for hop in sites if weights.get((a, hop), math.inf) + cost[hop, b] == cost[a, b]])
                for a, b in itertools.permutations(sites, 2)]
    write_quoted(tmp_path / "links.csv",
                 [("from", "to", "rtt_ms"), *((a, b, weight / 1000) for (a, b), weight in weights.items())])
    assert_routes(aggregator, tmp_path / "links.csv", expected)
