#!/usr/bin/python3
"""CLIPS. Rules see a window's facts, each also as (at TIME ...), and call (row NAME VALUE ...)."""
import ast
import re
import subprocess
import sys
import tempfile
from typing import Iterator

from wrapping import Row, Timed, answer, convert, read_options

TERM = r'"(?:\\.|[^"\\])*"|[^\s(),"]+'
ROW = '(deffunction row ($?cells) (printout t "row " (implode$ ?cells) crlf))'
options = read_options()
background = convert("asp", *options.static, *options.ontology)


def assertion(fact: str, *before: object) -> str:
    return f"(assert ({' '.join([*map(str, before), *re.findall(TERM, fact[:-1])])}))"


def evaluate(facts: Timed) -> Iterator[Row]:
    script = [ROW, options.query.read_text(), "(reset)", *map(assertion, background)]
    script += [assertion(fact) + "\n" + assertion(fact, "at", time) for time, fact in facts]
    with tempfile.NamedTemporaryFile("w") as file:
        print(*script, "(run)", "(exit)", sep="\n", file=file, flush=True)
        output = subprocess.run(["clips", "-f2", file.name], check=True, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True).stdout
    if re.search(r"^\[[A-Z]+\d+\]", output, re.MULTILINE):
        sys.exit(output)
    for line in output.split("\n"):
        if line.startswith("row "):
            cells = re.findall(TERM, line)[1:]
            yield {name: ast.literal_eval(value) for name, value in zip(cells[::2], cells[1::2])}


answer(options, "asp", evaluate)
