#!/usr/bin/python3
"""Routing by meaning: `kbn-bench kbn` on several networks, and through live routers.

    bench/channels.py [simulated|live]... [LINKS.csv]...     (default: both, on made-up topologies)

The live run needs root. Use an optimised build.
"""
import subprocess
import sys
from pathlib import Path

from lab import BIN, Lab, Table
from router import Routers

RING = "a-b", "b-c", "c-d", "d-e", "e-a", "a-c"


def simulate(*options: str) -> dict[str, list[float]]:
    text = subprocess.run([str(BIN / "kbn-bench"), "kbn", *options], check=True, stdout=subprocess.PIPE,
                          text=True).stdout
    print(f"kbn-bench kbn {' '.join(options)}\n{text}")
    rows = [line.strip("| ").split(" | ") for line in text.splitlines()[5:]]
    return {name: [float(cell) for cell in cells] for name, *cells in rows}


def simulated(files: list[str]) -> bool:
    runs = {Path(name).stem: simulate("--topology", name) for name in ["random", "clustered", *files]}
    runs["clustered, narrow filters"] = simulate("--predicates", "4.5")
    runs["clustered, wide filters"] = simulate("--predicates", "2")
    table = Table("Network", "Links crossed", "Link cost", "A new tree for each message",
                  "Against shortest paths: links", "cost", "delay", "Target")
    for name, run in runs.items():
        ours, hop, paths = (run[method] for method in
                            ("Pruned channels", "Filtering at each hop", "Shortest paths from each source"))
        ratios = (ours[2] / hop[2], ours[0] / hop[0], run["A new tree for each message"][0] / hop[0],
                  ours[2] / paths[2], ours[0] / paths[0], ours[3] / paths[3])
        table.row(max(ratios[:2]) <= 0.8, name, *(f"{ratio:.2f}" for ratio in ratios), "≤ 0.80")
    return not table.missed


def live() -> bool:
    with Lab(*RING) as lab:
        ontology = lab.folder / "made-up.ttl"
        subprocess.run([BIN / "kbn-bench", "kbn", "--write-ontology", ontology], check=True)
        for near, far in lab.links:
            lab.set_both(near, far, "delay=5ms")
        routers = Routers(lab, "", more=f"[knowledge]\nontologies = {ontology}\nsubscribable = bench/#\n")
        urls = ",".join(f"mqtt://{lab.ask('addr', host, 'ops')}" for host in routers.hosts)
        bench = lab.start("ops", BIN / "kbn-bench", "kbn", "--live", urls, "--filters", 1000, "--rate", 1000,
                          "--seconds", 10)
        print(bench.result())
        return bench.child.returncode == 0


if __name__ == "__main__":
    csv_files = [word for word in sys.argv[1:] if word.endswith(".csv")]
    parts = {"simulated": lambda: simulated(csv_files), "live": live}
    chosen = [word for word in sys.argv[1:] if word not in csv_files] or list(parts)
    if not set(chosen) <= set(parts):
        sys.exit(__doc__)
    sys.exit(not all([parts[name]() for name in chosen]))
