#!/usr/bin/python3
"""A plain SPARQL engine, run once for each window. It knows neither time nor entailment."""
from typing import Iterator

from rdflib import Graph

from wrapping import Row, Timed, answer, convert, read_options

options = read_options()
background = convert("rdf", *options.static, *options.ontology)


def evaluate(facts: Timed) -> Iterator[Row]:
    graph = Graph().parse(data="\n".join(background + [fact for _, fact in facts]) + "\n", format="nt")
    for row in graph.query(options.query.read_text()):
        yield {name: term.n3() for name, term in row.asdict().items()}


answer(options, "rdf", evaluate)
