#!/usr/bin/python3
"""The oracle. A program sees a window's facts, each also as at(TIME, FACT), and shows row(NAME(VALUE), ...).

A value may be ratio(A, B), and v_Name stands for Name. Arguments of other shapes are not reported:
they keep equal rows apart.
"""
import ast
import re
import subprocess
import sys
from typing import Iterator

from wrapping import Row, Timed, answer, convert, read_options

BINDING = re.compile(r'[(,](\w+)\((?:ratio\((-?\d+),(-?\d+)\)|(-?\d+|"(?:\\.|[^"\\])*"))\)|"(?:\\.|[^"\\])*"')
options = read_options()
background = [options.query.read_text(), "#show.", *convert("asp", *options.static, *options.ontology)]


def evaluate(facts: Timed) -> Iterator[Row]:
    program = "\n".join(background + [f"{fact} at({time},{fact[:-1]})." for time, fact in facts])
    done = subprocess.run(["clingo", "-V0", "-Wnone", r"--out-ifs=\n"], input=program, capture_output=True,
                          text=True)
    if "SATISFIABLE" not in done.stdout.split("\n"):
        sys.exit(done.stderr or done.stdout)
    for atom in done.stdout.split("\n"):
        if atom.startswith("row"):
            yield {name.removeprefix("v_"): ast.literal_eval(value) if value else int(above) / int(below)
                   for name, above, below, value in BINDING.findall(atom) if name}


answer(options, "asp", evaluate)
