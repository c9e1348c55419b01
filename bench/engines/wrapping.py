"""What the engines' wrappers share. Each is run as `kbnctl stream` is, and prints the same JSON lines."""
import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Callable, Iterable, Iterator, Optional, Union

import rdflib
from rdflib.util import from_n3

BIN = Path(__file__).resolve().parents[2] / os.environ.get("KBN_BUILD", "build") / "bin"
XSD = "http://www.w3.org/2001/XMLSchema#"
SINCE_1970 = 10 ** 11  # From here on, windows start with the stream, and not at 0.

Timed = list[tuple[int, str]]
Value = Union[int, float, str]  # a text is a term in N-Triples
Row = dict[str, Value]

rdflib.NORMALIZE_LITERALS = False


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("query", type=Path)
    parser.add_argument("--static", action="append", default=[])
    parser.add_argument("--ontology", action="append", default=[])
    for name in "--range", "--step":
        parser.add_argument(name, required=True, metavar="Nms",
                            type=lambda text: int(text.removesuffix("ms")))
    return parser.parse_args()


def convert(form: str, *paths: str) -> list[str]:
    command = [str(BIN / "kbn-bench"), "convert", "--to", form, *paths]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE,
                          text=True).stdout.split("\n")[:-1] if paths else []


def windows(options: argparse.Namespace, form: str) -> Iterator[tuple[int, Timed]]:
    """When each window of standard input opens, and its triples with their times since then."""
    stream = [(int(time), fact) for line in convert(form, "-") for time, fact in [line.split(" ", 1)]]
    times = [time for time, _ in stream] or [-1]
    first = (min(times) - options.range) // options.step + 1 if min(times) >= SINCE_1970 else 0
    for start in range(first * options.step, max(times) + 1, options.step):
        yield start, [(time - start, fact) for time, fact in stream if 0 <= time - start < options.range]


def binding(value: Value) -> dict[str, str]:
    if not isinstance(value, str):
        return {"type": "literal", "value": repr(value), "datatype": XSD + "double"}
    term = from_n3(value)
    if not isinstance(term, rdflib.Literal):
        return {"type": "bnode" if isinstance(term, rdflib.BNode) else "uri", "value": str(term)}
    given: dict[str, Optional[str]] = {"datatype": term.datatype, "xml:lang": term.language}
    return {"type": "literal", "value": str(term)} | {key: str(text) for key, text in given.items() if text}


def answer(options: argparse.Namespace, form: str, evaluate: Callable[[Timed], Iterable[Row]]) -> None:
    previous, rows = None, []
    for start, facts in windows(options, form):
        if facts != previous:
            rows = [{name: binding(value) for name, value in row.items()} for row in evaluate(facts)]
        previous = facts
        json.dump({"open": start, "close": start + options.range, "rows": rows}, sys.stdout)
        print()
