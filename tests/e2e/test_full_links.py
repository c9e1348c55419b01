"""Links that are too narrow for their load. bench/capacity.py has the delays and the times."""
import csv
import io
import os
import subprocess
import sys

import pytest
from harness import ROOT, wait_for
from losing import slow
from web import make_token


def report_load(aggregator, direct, detour):
    aggregator.report("a", {"to": "b", "rtt_ms": 20, "bandwidth_mbps": 1, "throughput_mbps": direct},
                      {"to": "c", "rtt_ms": 20, "throughput_mbps": detour}, interval_ms=200)
    aggregator.report("c", {"to": "b", "rtt_ms": 20})


def test_a_full_link_shows_its_figures_to_those_who_may_see_throughput_and_bandwidth(aggregator):
    delays = make_token(aggregator, "delays", "viewer", metrics="rtt_ms,jitter_ms,loss_pct")
    loads = make_token(aggregator, "loads", "viewer", metrics="throughput_mbps,bandwidth_mbps")
    stranger = make_token(aggregator, "stranger", "viewer", brokers="c")

    def explained(direct, detour):
        report_load(aggregator, direct, detour)
        table = aggregator.kbnctl("routes", "--why", "a", "b", "--format", "csv").stdout
        return {row[2]: row[3] for row in csv.reader(io.StringIO(table))}["a > b"]

    report_load(aggregator, 0, 0)
    assert aggregator.get("/api/v1/routes", from_="a", token=delays).status == 200
    wait_for(lambda: "is full: it is given more than the 0.95 Mbit/s" in explained(0.95, 0), "saturation")
    wait_for(lambda: "The link a -> b is full: it carries 0.95 Mbit/s, and its load is 2.5."
             in explained(0, 2.5), "the load that has moved")

    for token, sees in (None, True), (loads, True), (delays, False), (stranger, False):
        network = aggregator.get("/api/v1/network", token=token).text
        assert ('full_mbps="0.95" offered_mbps="2.5"' in network) == sees
        assert ("} 118750\n" in aggregator.get("/metrics", token=token).text) == sees
        assert ("This link is full" in aggregator.get("/link", from_="a", to="b", token=token).text) == sees
    # The cost now tells of the capacity.
    assert aggregator.get("/api/v1/routes", from_="a", token=delays).status == 403


@pytest.mark.parametrize("setup", [slow("aggregator"), slow("routers"), slow("monitors")])
def test_a_route_leaves_a_link_that_narrows_under_its_load_and_stays_away_while_that_lasts(setup):
    if os.geteuid() != 0 or not os.path.exists("/dev/net/tun"):
        pytest.skip("the lab needs root and /dev/net/tun")
    done = subprocess.run([sys.executable, "-B", ROOT / "bench/capacity.py", setup, "2"],
                          capture_output=True, text=True)
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith(f"| {setup}")]
    assert len(rows) == 1, done.stdout + done.stderr
    moves, _, _, faults, back_s, alerts = rows[0][2:8]
    assert (moves in ("1", "3"), faults, back_s != "-", alerts) == (True, "0", True, "none"), done.stdout
