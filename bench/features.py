#!/usr/bin/python3
"""Runs the queries of bench/suite/ on each engine, and compares their results with the oracle's.

    bench/features.py [ENGINE]...     (default: kbn clips rdflib)

It fails if ours differs. An engine that has no query for a feature, or refuses it, has no result.
"""
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import BIN

HERE = Path(__file__).resolve().parent
SUITE = HERE / "suite"
SUFFIXES = {"clingo": ".lp", "kbn": ".rq", "clips": ".clp", "rdflib": ".rq"}
NS, INTEGER = "http://kr.tuwien.ac.at/dhsr/", "<http://www.w3.org/2001/XMLSchema#integer>"


def make_up(folder: Path) -> None:
    """Four trips of five calls, and ten seconds of their delays and arrivals."""
    chance = random.Random(1)
    calls = [(trip, stop, f"<{NS}stoptime/{trip}{stop}>") for trip in "abcd" for stop in range(5)]
    (folder / "static.nt").write_text("".join(
        f"<{NS}trip/{trip}> <{NS}hasStt> {call} .\n{call} <{NS}atStop> <{NS}stop/{stop}> .\n"
        f'<{NS}stop/{stop}> <{NS}hasName> "Gate \\"{stop}\\", Zürich" .\n' for trip, stop, call in calls))
    (folder / "stream").write_text("".join(
        f"{time} {chance.choice(calls)[2]} <{NS}{chance.choice(['hasDelay', 'hasDelay', 'hasArrived'])}> "
        f'"{chance.randrange(-60, 300, 10)}"^^{INTEGER} .\n' for time in range(0, 10000, 125)))


def run(folder: Path, engine: str, query: Path) -> None:
    with open(folder / "stream") as stream:
        done = subprocess.run([
            HERE / "engines" / f"with_{engine}.py", query, "--static", folder / "static.nt", "--ontology",
            SUITE / "schema.ttl", "--range", "6000ms", "--step", "4000ms"], stdin=stream, capture_output=True)
    if done.returncode == 0:
        rows = subprocess.run([BIN / "kbn-bench", "format"], input=done.stdout, stdout=subprocess.PIPE,
                              check=True)
        (folder / engine / query.stem).write_bytes(rows.stdout)
    elif engine in ("clingo", "kbn"):
        sys.exit(f"{engine} fails on {query.name}:\n{done.stderr.decode()}")


def main(engines: list[str]) -> int:
    if not set(engines) <= set(SUFFIXES):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="kbn-features-") as name, ThreadPoolExecutor(2) as pool:
        folder = Path(name)
        make_up(folder)
        for engine in {"clingo", "kbn", *engines}:
            (folder / engine).mkdir()
            list(pool.map(lambda query: run(folder, engine, query), SUITE.glob("*" + SUFFIXES[engine])))
        compare = [str(BIN / "kbn-bench"), "compare", "--show", "2", "clingo"]
        subprocess.run(compare + engines, cwd=folder, stderr=subprocess.DEVNULL)
        return subprocess.run(compare + ["kbn"], cwd=folder, stdout=subprocess.DEVNULL).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["kbn", "clips", "rdflib"]))
