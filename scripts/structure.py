"""Checks the structure of the C code: call cycles between files, and names that are defined twice.

    python3 scripts/structure.py BUILD_FOLDER [--all]

A file calls another if its object needs a symbol that the other's object defines, so the programs must be
built. With --all, the cycles that are small enough to pass are listed too.
"""
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DAEMON_FOLDERS = ("router", "aggregator", "monitor", "portal")
MAX_FILES_IN_CYCLE = 4

TYPE_DEFINITION = re.compile(
    r"""^(?: \}\ (kbn_\w+);                                      # the end of a typedef with a body
           | (?:typedef\ )?(?:struct|union|enum)\ (kbn_\w+)\ \{  # a body with a tag
           | typedef\ (?!struct\ \w+\ \w+;).*[ *](kbn_\w+);      # one line, unless it only declares a tag
           | typedef\ .*\(\*?(kbn_\w+)\)\(                       # a function type
         )""",
    re.MULTILINE | re.VERBOSE,
)
# The mesh core must work unchanged beside any broker and over any transport.
FOREIGN_TO_MESH = re.compile(r"mqtt|mosquitto|\bnats\b|rabbitmq|emqx|<uv\.h>|<sys/socket\.h>", re.IGNORECASE)

Graph = dict[str, set[str]]


def library_objects(build: Path) -> dict[str, Path]:
    """Returns the object file of each source that is part of a library."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        source = Path(entry["file"])
        if re.search(r"/kbn_\w+\.dir/", str(output)) and not source.is_relative_to(build):
            name = str(source.relative_to(ROOT))
            if not name.startswith("tests/"):
                objects[name] = output
    return objects


def symbols(object_file: Path, which: str) -> set[str]:
    command = ["nm", "--extern-only", "--format=just-symbols", which, str(object_file)]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name for name in listing.split() if name.startswith("kbn_")}


def reachable(graph: Graph, start: str) -> set[str]:
    seen, pending = {start}, [start]
    while pending:
        found = graph[pending.pop()] - seen
        seen |= found
        pending.extend(found)
    return seen


def cycles(graph: Graph) -> list[list[str]]:
    """Returns the strongly connected components that have more than one file."""
    reach = {file: reachable(graph, file) for file in graph}
    components = {frozenset(other for other in reach[file] if file in reach[other]) for file in graph}
    return sorted(sorted(component) for component in components if len(component) > 1)


def check_calls(build: Path, list_all: bool) -> list[str]:
    objects = library_objects(build)
    definers = defaultdict(list)
    for file, object_file in objects.items():
        for symbol in symbols(object_file, "--defined-only"):
            definers[symbol].append(file)
    graph = {
        file: {other for symbol in symbols(object_file, "--undefined-only") for other in definers[symbol]}
        for file, object_file in objects.items()
    }
    # The linker silently takes the first of two libraries' functions of one name.
    problems = [f"{name} is defined in {' and '.join(files)}"
                for name, files in definers.items() if len(files) > 1]
    for cycle in cycles(graph):
        text = f"{len(cycle)} files call each other in a cycle: {' '.join(cycle)}"
        if len(cycle) > MAX_FILES_IN_CYCLE and cycle[0].split("/")[0] in DAEMON_FOLDERS:
            problems.append(text)
        elif list_all:
            print(text)
    return problems


def c_files() -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.c", "*.h"]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout
    return [file for file in listing.splitlines() if (ROOT / file).exists()]


def check_types(files: list[str]) -> list[str]:
    definers = defaultdict(set)
    for file in files:
        for groups in TYPE_DEFINITION.findall((ROOT / file).read_text()):
            definers["".join(groups)].add(file)
    return [f"the type {name} is defined in {' and '.join(sorted(where))}"
            for name, where in sorted(definers.items()) if len(where) > 1]


def check_mesh_core(files: list[str]) -> list[str]:
    return [f"{file}:{number}: the mesh core must know no broker or socket, but this names {found[0]}"
            for file in files if file.startswith(("router/mesh/", "include/kbn/router/mesh/"))
            for number, line in enumerate((ROOT / file).read_text().splitlines(), 1)
            if (found := FOREIGN_TO_MESH.search(line))]


def main() -> int:
    files = c_files()
    problems = check_calls(Path(sys.argv[1]).resolve(), "--all" in sys.argv[2:])
    problems += check_types(files) + check_mesh_core(files)
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
