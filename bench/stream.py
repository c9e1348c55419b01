#!/usr/bin/python3
"""The stream engine's speed beside CLIPS, its cost with a large schema, and its memory over a long stream.

    bench/stream.py

Needs the package clips. Both engines get the same triples, one a millisecond, and must find as many matches.
"""
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator

from lab import BIN, Table

TRIPLES, WINDOW, ROUNDS = 300_000, 10_000, 5
FEW, MANY = 20, 20_000  # classes
SPACE = "http://example.org/plant#"
INTEGER = "http://www.w3.org/2001/XMLSchema#integer"
Triple = tuple[str, str, str]

QUERY = f"""PREFIX : <{SPACE}>
SELECT ?reading ?sensor ?value FROM STREAM :readings [RANGE {WINDOW}ms]
WHERE {{ ?reading a :c0 ; :sensor ?sensor ; :value ?value . FILTER(?value > 50) }}
"""

# CLIPS gets a relation for each property, and the subclasses worked out. Its loop runs once with the rule's
# facts and once without, and the difference is its time.
PROGRAM = """
(defglobal ?*matches* = 0)
(defrule high (below ?class) (type ?reading ?class) (sensor ?reading ?sensor)
  (value ?reading ?value&:(> ?value 50))
  => (bind ?*matches* (+ ?*matches* 1)))
(deffunction feed (?real ?first ?done ?subjects ?properties ?objects)
  (bind ?start (time))
  (loop-for-count (?i 1 (length$ ?subjects))
    (bind ?s (nth$ ?i ?subjects)) (bind ?p (nth$ ?i ?properties)) (bind ?o (nth$ ?i ?objects))
    (bind ?old (- (+ ?done ?i) {window}))
    (if (> ?old 0) then (bind ?old (+ ?first ?old)) (if ?real then (retract ?old)))
    (switch ?p
      (case type then (if ?real then (assert (type ?s ?o)) (run)))
      (case sensor then (if ?real then (assert (sensor ?s ?o)) (run)))
      (case value then (if ?real then (assert (value ?s ?o)) (run)))))
  (- (time) ?start))
(deffunction main ()
  (progn$ (?class (create$ {below})) (bind ?first (fact-index (assert (below ?class)))))
  (open "{columns}" columns)
  (bind ?seconds 0)
  (bind ?done 0)
  (while (neq (bind ?line (readline columns)) EOF)
    (bind ?s (explode$ ?line))
    (bind ?p (explode$ (readline columns)))
    (bind ?o (explode$ (readline columns)))
    (bind ?seconds (+ ?seconds (- (feed TRUE ?first ?done ?s ?p ?o) (feed FALSE ?first ?done ?s ?p ?o))))
    (bind ?done (+ ?done (length$ ?s))))
  (printout t ?seconds " " ?*matches* crlf))
(main)
(exit)
"""


def parent_of(number: int) -> int:
    """c0 and c1 are the roots of the first twenty. Under each of those grows a tree, four wide."""
    return number % 2 if number < FEW else (number // FEW - 1) // 4 * FEW + number % FEW


def readings(count: int, classes: int) -> Iterator[Triple]:
    """Each reading's three triples lie up to 3,000 apart. Whatever the classes, the same readings match."""
    rng, depths = random.Random(1), random.Random(2)
    for first in range(0, count // 3, 1000):
        batch: list[Triple] = []
        for number in range(first, first + 1000):
            kind, name = rng.randrange(FEW) + FEW * depths.randrange(classes // FEW), f"r{number}"
            batch += [(name, "type", f"c{kind}"), (name, "sensor", f"s{rng.randrange(500)}"),
                      (name, "value", str(rng.randrange(100)))]
        rng.shuffle(batch)
        yield from batch


def lines(count: int, classes: int) -> Iterator[str]:
    for time, (subject, name, value) in enumerate(readings(count, classes)):
        predicate = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type" if name == "type" else SPACE + name
        term = f'"{value}"^^<{INTEGER}>' if name == "value" else f"<{SPACE}{value}>"
        yield f"{time} <{SPACE}{subject}> <{predicate}> {term} .\n"


def write_files(folder: Path) -> None:
    (folder / "query.rq").write_text(QUERY)
    for classes in (FEW, MANY):
        (folder / f"{classes}.nt").write_text("".join(
            f"<{SPACE}c{n}> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <{SPACE}c{parent_of(n)}> .\n"
            for n in range(2, classes)))
        (folder / f"{classes}.txt").write_text("".join(lines(TRIPLES, classes)))
    triples = list(readings(TRIPLES, FEW))
    (folder / "columns").write_text("".join(" ".join(column) + "\n" for start in range(0, TRIPLES, 500)
                                            for column in zip(*triples[start:start + 500])))
    (folder / "join.clp").write_text(PROGRAM.format(window=WINDOW, columns=folder / "columns",
                                                    below=" ".join(f"c{n}" for n in range(0, FEW, 2))))


def time_clips(folder: Path) -> tuple[float, int]:
    command = ["clips", "-f2", str(folder / "join.clp")]
    seconds, matches = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=60).split()
    return float(seconds), int(matches)


def time_engines(folder: Path) -> list[tuple[float, int]]:
    """With few classes, and with many."""
    files = [folder / name for name in ("query.rq", f"{FEW}.nt", f"{FEW}.txt", f"{MANY}.nt", f"{MANY}.txt")]
    results = map(json.loads, subprocess.check_output([BIN / "kbn-bench", "rete", *files]).splitlines())
    return [(result["cpu_seconds"], result["rows"]) for result in results]


def kbnctl(folder: Path) -> list[str]:
    return [str(BIN / "kbnctl"), "stream", str(folder / "query.rq"), "--ontology", str(folder / f"{FEW}.nt")]


def time_kbnctl(folder: Path) -> tuple[float, int]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with open(folder / f"{FEW}.txt") as stream:
        output = subprocess.check_output(kbnctl(folder), stdin=stream)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output.count(b'"reading"')


def peak_megabytes(folder: Path) -> tuple[float, float]:
    """Of one process: after the benchmark's stream, and after ten times that. Every reading is a new term."""
    peaks = []
    with subprocess.Popen(kbnctl(folder), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        for count, line in enumerate(lines(10 * TRIPLES, FEW), 1):
            process.stdin.write(line.encode())
            if count in (TRIPLES, 10 * TRIPLES):
                peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(peaks[0]) * 1024 / 1e6, int(peaks[1]) * 1024 / 1e6


def main() -> int:
    if sys.argv[1:]:
        sys.exit(__doc__)
    table = Table("Figure", "KBN", "Against", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder)
        rounds = [[time_clips(folder), *time_engines(folder), time_kbnctl(folder)] for _ in range(ROUNDS)]
        short, long = peak_megabytes(folder)
    if len({matches for each in rounds for _, matches in each}) != 1:
        sys.exit(f"the engines disagree on the number of matches: {rounds[0]}")
    clips, few, many, whole = (TRIPLES / statistics.mean(seconds for seconds, _ in runs)
                               for runs in zip(*rounds))
    table.row(few >= 2 * clips, "Triples a second, without parsing", f"{few:,.0f}", f"CLIPS: {clips:,.0f}",
              f"{few / clips:.1f}", "≥ 2")
    table.note("The same through `kbnctl stream`, with parsing and JSON", f"{whole:,.0f}",
               f"CLIPS, without: {clips:,.0f}", f"{whole / clips:.1f}", "none")
    table.row(few < 1.1 * many, f"Time a triple with {MANY:,} classes, ns", f"{1e9 / many:.0f}",
              f"{FEW} classes: {1e9 / few:.0f}", f"{few / many:.2f}", "< 1.1")
    table.row(long < 1.05 * short, f"Peak memory after {10 * TRIPLES:,} triples, MB", f"{long:.1f}",
              f"after {TRIPLES:,}: {short:.1f}", f"{long / short:.2f}", "< 1.05")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
