"""Seeded random schemas, patterns and streams, through kbnctl stream and through clingo.

The logic program knows nothing of the engine's method: it works out each view of the stream from scratch.
KBN_STREAM_SEEDS=5000 makes a long run.
"""
import json
import os
import random
import subprocess
from collections import Counter
from dataclasses import dataclass

from harness import run

SEEDS = int(os.environ.get("KBN_STREAM_SEEDS", 84))  # each operator with each policy, and as many others
THINGS, PROPERTIES, CLASSES = ["x", "y"], ["p", "q", "r", "s"], ["c1", "c2", "c3", "c4"]
VARIABLES = "ABCD"
RDFS, OWL = "http://www.w3.org/2000/01/rdf-schema#", "http://www.w3.org/2002/07/owl#"
IRIS = {"type": "http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "subclass": RDFS + "subClassOf",
        "subproperty": RDFS + "subPropertyOf", "domain": RDFS + "domain", "range": RDFS + "range",
        "inverse": OWL + "inverseOf", "symmetric": OWL + "SymmetricProperty"}
POLICIES = ["UNRESTRICTED", "RECENT", "CHRONOLOGICAL"]
RELATIONS = {  # of the spans [S1, E1] and [S2, E2]
    "BEFORE": "E1 < S2", "AFTER": "E2 < S1", "MEETS": "E1 = S2", "MET_BY": "E2 = S1",
    "OVERLAPS": "S1 < S2, S2 < E1, E1 < E2", "OVERLAPPED_BY": "S2 < S1, S1 < E2, E2 < E1",
    "STARTS": "S1 = S2, E1 < E2", "STARTED_BY": "S1 = S2, E2 < E1",
    "DURING": "S2 < S1, E1 < E2", "CONTAINS": "S1 < S2, E2 < E1",
    "FINISHES": "E1 = E2, S2 < S1", "FINISHED_BY": "E1 = E2, S1 < S2",
    "EQUALS": "S1 = S2, E1 = E2", "AND": "#true"}

# holds(Event, ...) follows from that event; the static data is event -1, and its span is (999, -1).
# match(Node, View, Identity, Row, Start, End, Event that completed it)
AXIOMS = """
schema(S,P,O) :- holds(-1,S,P,O).
holds(-1,A,H,C) :- schema(A,H,B), schema(B,H,C), H = (subclass; subproperty).
holds(I,S,type,C) :- holds(I,S,P,_), schema(P,domain,C).
holds(I,O,type,C) :- holds(I,_,P,O), schema(P,range,C), not number(O).
holds(I,S,Q,O) :- holds(I,S,P,O), schema(P,subproperty,Q).
holds(I,S,type,D) :- holds(I,S,type,C), schema(C,subclass,D).
holds(I,O,Q,S) :- holds(I,S,P,O), schema(P,inverse,Q), not number(O).
holds(I,O,Q,S) :- holds(I,S,P,O), schema(Q,inverse,P), not number(O).
holds(I,O,P,S) :- holds(I,S,P,O), schema(P,type,symmetric), not number(O).
number(1..3).
data(I,S,P,O) :- holds(I,S,P,O), not vocabulary(P), (P,O) != (type,symmetric), (P,O) != (type,type).
vocabulary(subclass; subproperty; domain; range; inverse).
repeated(I,S,P,O) :- data(I,S,P,O), data(J,S,P,O), at(I,T), at(J,T), J < I.
seen(V,S,P,O,999,-1,-1) :- data(-1,S,P,O), view(V,_,_).
seen(V,S,P,O,T,T,I) :- data(I,S,P,O), not repeated(I,S,P,O), at(I,T), view(V,From,Last), From <= T, I <= Last.
term(S; P; O; null) :- holds(_,S,P,O).
merge(X,X,X; X,null,X; null,X,X) :- term(X).

% Consumption is decided once, when the later of two matches arrives, among those then in the window.
offer(N,(L,I1),(R,I2),(E2,S2,I2)) :- fit(N,all,L,R,_,S,_,I1,I2,_,_,S2,E2), I1 > I2, oldest(I1,T), S >= T.
offer(N,(R,I2),(L,I1),(E1,S1,I1)) :- fit(N,all,L,R,_,S,_,I1,I2,S1,E1,_,_), I2 > I1, oldest(I2,T), S >= T.
used(N,Old,New) :- offer(N,New,Old,_), pick(N,Old,_), policy(N,chronological).
used(N,Old,(M,I)) :- offer(N,(M,I),Old,_), pick(N,(_,J),Old), J < I, policy(N,chronological).
beaten(N,New,Age) :- offer(N,New,_,Age), offer(N,New,_,Other), Other > Age, policy(N,recent).
beaten(N,New,Age) :- offer(N,New,_,Age), offer(N,New,Old,Other), Other < Age, not used(N,Old,New),
                     policy(N,chronological).
pick(N,New,Old) :- offer(N,New,Old,Age), not used(N,Old,New), not beaten(N,New,Age), policy(N,_).
paired(N,X,Y; N,Y,X) :- pick(N,(X,_),(Y,_)).
% Matches that one triple completes arrive in no stated order.
open :- fit(N,all,_,_,_,S,_,I,I,_,_,_,_), oldest(I,T), S >= T, policy(N,_).
open :- pick(N,New,A), pick(N,New,B), A != B.
open :- pick(N,(A,I),Old), pick(N,(B,I),Old), A != B, policy(N,chronological).
#show open/0.
#show row(V,Row,Id) : match(0,V,Id,Row,_,_,_), V != all.
"""


def written(term):
    if isinstance(term, int):
        return f'"{term}"^^<http://www.w3.org/2001/XMLSchema#integer>'
    return "?" + term if term in VARIABLES else f"<{IRIS.get(term, 'e:' + term)}>"


def statement(triple):
    return " ".join(map(written, triple)) + " ."


def row(suffix=""):
    return "(" + ",".join(name + suffix for name in VARIABLES) + ")"


class Pattern:
    """Writes one random pattern in both languages. Each method returns a node's number and its SPARQL."""

    def __init__(self, rng):
        self.rng, self.rules, self.nodes, self.events = rng, [], 0, 0

    def node(self):
        self.nodes += 1
        return self.nodes

    def test(self):
        one, other = self.rng.sample(VARIABLES[:3], 2)
        return self.rng.choice([(f"?{one} != ?{other}", f"{one} != null, {other} != null, {one} != {other}"),
                                (f"!BOUND(?{one})", f"{one} = null"),
                                (f"BOUND(?{one})", f"{one} != null"),
                                ("?B > 1", "number(B), B > 1")])

    def triple(self, timed):
        rng, n = self.rng, self.node()
        predicate = rng.choice(PROPERTIES * 2 + ["type", "type", "D"])
        objects = CLASSES + ["D"] if predicate == "type" else ["B", "B", "B", "C", "C", "A", "y"]
        triple = rng.choice("AAAABCx"), predicate, rng.choice(objects)
        return self.leaf(n, triple, timed)

    def event(self):
        """Such patterns share few variables and few triples, so that they have many partners in time."""
        n = self.node()
        if self.rng.random() < 0.15:
            return self.leaf(n, ("A", "type", self.rng.choice(CLASSES)), True)
        self.events += 1
        triple = self.rng.choice("AAAxy"), PROPERTIES[self.events % 4], "BCDD"[self.events % 4]
        return self.leaf(n, triple, True)

    def leaf(self, n, triple, timed):
        values = ",".join(name if name in triple else "null" for name in VARIABLES)
        terms, span = ",".join(triple), "S,E,I" if timed else "999,-1,-1"
        self.rules.append(f"match({n},V,({n},{terms},{span}),({values}),{span}) :- seen(V,{terms},S,E,I).")
        return n, statement(triple)

    def sides(self, left, right, condition="#true", may_filter=False):
        """Adds fit(), for partners. A filter on the right side is a part of the condition."""
        n, text = self.node(), f"{{ {right[1]} }}"
        if may_filter and self.rng.random() < 0.3:
            test, rule = self.test()
            text, condition = f"{{ {text} FILTER({test}) }}", f"{condition}, {rule}"
        merges = ", ".join(f"merge({name}1,{name}2,{name})" for name in VARIABLES)
        self.rules.append(f"fit({n},V,L,R,{row()},S,E,I1,I2,S1,E1,S2,E2) :- "
                          f"match({left[0]},V,L,{row('1')},S1,E1,I1), "
                          f"match({right[0]},V,R,{row('2')},S2,E2,I2), {merges}, {condition}, "
                          "S = (S1 + S2 - |S1 - S2|) / 2, E = (E1 + E2 + |E1 - E2|) / 2, E - S < span.")
        return n, text

    def keep_pairs(self, n, chosen="#true"):
        self.rules.append(f"match({n},V,({n},L,R),Row,S,E,(I1 + I2 + |I1 - I2|) / 2) :- "
                          f"fit({n},V,L,R,Row,S,E,I1,I2,_,_,_,_), {chosen}.")

    def keep(self, n, source, condition="#true"):
        self.rules.append(f"match({n},V,({n},L),{row()},S,E,I) :- "
                          f"match({source},V,L,{row()},S,E,I), {condition}.")

    def join(self, left, right):
        n, text = self.sides(left, right)
        self.keep_pairs(n)
        return n, f"{{ {left[1]} }} {text}"

    def pair(self, left, right, relation, policy):
        condition = RELATIONS[relation] + ("" if relation == "AND" else ", S1 <= E1, S2 <= E2")
        if relation in ("BEFORE", "AFTER") and self.rng.random() < 0.6:
            least, most = self.rng.randint(0, 2), self.rng.randint(2, 5)
            gap = "S2 - E1" if relation == "BEFORE" else "S1 - E2"
            relation, condition = f"{relation} [{least}ms, {most}ms]", f"{condition}, {gap} = {least}..{most}"
        n, text = self.sides(left, right, condition, may_filter=True)
        if policy != "UNRESTRICTED":
            self.rules.append(f"policy({n},{policy.lower()}).")
        self.keep_pairs(n, "#true" if policy == "UNRESTRICTED" else f"paired({n},L,R)")
        return n, f"{{ {left[1]} }} {relation} {policy} {text}"

    def episode(self, leaves):
        if leaves == 1:
            return self.event()
        left, right = self.episode(leaves - 1), self.event()
        if self.rng.random() < 0.6:
            return self.join(left, right)
        return self.pair(left, right, "BEFORE", self.rng.choice(POLICIES))

    def algebra(self, leaves, timed=False):
        rng = self.rng
        if rng.random() < 0.15:
            (source, text), (test, rule), n = self.algebra(leaves, timed), self.test(), self.node()
            self.keep(n, source, rule)
            return n, f"{{ {text} FILTER({test}) }}"
        if leaves == 1:
            return self.triple(timed)
        kind = rng.choice(["join", "join", "OPTIONAL", "OPTIONAL", "UNION", "MINUS", "FILTER EXISTS",
                           "FILTER NOT EXISTS", "BEFORE"])
        share, timed = rng.randint(1, leaves - 1), timed or kind == "BEFORE"
        left = self.algebra(share, timed)
        # What EXISTS sees of the outer variables deep inside is not a matter of algebra.
        right = self.triple(False) if "EXISTS" in kind else self.algebra(leaves - share, timed)
        if kind == "join":
            return self.join(left, right)
        if kind == "BEFORE":
            return self.pair(left, right, kind, "UNRESTRICTED")
        if kind == "UNION":
            n = self.node()
            self.keep(n, left[0])
            self.keep(n, right[0])
            return n, f"{{ {left[1]} }} UNION {{ {right[1]} }}"
        shared = "1 { " + "; ".join(f"{name}1 = {name}2 : {name}1 != null" for name in VARIABLES) + " }"
        n, text = self.sides(left, right, shared if kind == "MINUS" else "#true", may_filter=kind != "MINUS")
        self.keep(n, left[0], "not " * (kind != "FILTER EXISTS") + f"fit({n},V,L,_,_,_,_,_,_,_,_,_,_)")
        if kind == "OPTIONAL":
            self.keep_pairs(n)
        return n, f"{{ {{ {left[1]} }} {kind} {text} }}"


def random_fact(rng):
    if rng.random() < 0.2:
        return rng.choice(THINGS), "type", rng.choice(CLASSES)
    return rng.choice(THINGS), rng.choice(PROPERTIES), rng.choice(THINGS * 2 + [1, 2, 3])


def random_axiom(rng):
    one, other = (rng.choice(PROPERTIES * 5 + ["type"]) for _ in range(2))
    lower, upper = rng.choices(CLASSES, k=2)
    return rng.choice([(lower, "subclass", upper), (lower, "subclass", upper), (one, "subproperty", other),
                       (one, "domain", upper), (one, "range", upper), (one, "inverse", other),
                       (one, "type", "symmetric")])


@dataclass
class Case:
    schema: list
    static: list
    events: list  # of (time, triple), in order
    size: int
    step: int  # 0 for results on a match
    report: str
    distinct: bool
    pattern: Pattern
    root: tuple


def random_case(seed, rng):
    """Every other case is about one interval operator and one policy, each in turn."""
    pattern = Pattern(rng)
    if seed % 2:
        root = pattern.algebra(rng.randint(1, 4))
    else:
        relation, policy = list(RELATIONS)[seed // 2 % len(RELATIONS)], POLICIES[seed // 2 % len(POLICIES)]
        left, right = (pattern.episode(rng.choice([1, 2, 2])) for _ in range(2))
        root = pattern.pair(left, right, relation, policy)
    times = sorted(rng.choices(range(20), k=36))
    return Case(schema=[random_axiom(rng) for _ in range(rng.randint(0, 8 if seed % 2 else 3))],
                static=[random_fact(rng) for _ in range(rng.choice([0, 0, 2]))],
                events=[(time, random_fact(rng)) for time in times],
                size=rng.randint(3, 9), step=rng.choice([0, 0, 1, 3, 5, 9]),
                report=rng.choice(["RSTREAM", "RSTREAM", "ISTREAM", "DSTREAM"]), distinct=rng.random() < 0.2,
                pattern=pattern, root=root)


def views_of(case):
    """Each moment at which a result may be due: its time, the oldest time in sight, and the last event."""
    def last_before(time):
        return sum(at < time for at, _ in case.events) - 1
    end = case.events[-1][0]
    if case.step:
        return [(start + case.size, start, last_before(start + case.size))
                for start in range(0, end + 1, case.step)]
    return [(now, now - case.size + 1, last) for now in range(case.events[0][0], end + 1)
            for last in range(last_before(now) + (now == case.events[0][0]), last_before(now + 1) + 1)]


def ask_clingo(case):
    """The rows of each view, or None if the policies leave the answer open."""
    views = views_of(case)
    facts = [f"holds(-1,{s},{p},{o})." for s, p, o in case.schema + case.static]
    facts += [f"view({n},{start},{last})." for n, (_, start, last) in enumerate(views)]
    for n, (time, (s, p, o)) in enumerate(case.events):
        oldest = time - case.size + 1
        oldest = max(0, -(-oldest // case.step) * case.step) if case.step else oldest
        facts.append(f"holds({n},{s},{p},{o}). at({n},{time}). oldest({n},{oldest}).")
    facts += [f"#const span = {case.size}. oldest(-1,0). view(all,0,99) :- policy(_,_).",
              f"match(0,V,Id,Row,S,E,I) :- match({case.root[0]},V,Id,Row,S,E,I)."]
    program = "\n".join([AXIOMS, *facts, *case.pattern.rules])
    done = subprocess.run(["clingo", "--outf=2", "--warn=none"], input=program.encode(), capture_output=True)
    atoms = json.loads(done.stdout)["Call"][0]["Witnesses"][0]["Value"]
    if "open" in atoms:
        return None
    rows = [Counter() for _ in views]
    for atom in atoms:
        view, values = atom[len("row("):atom.index(")")].split(",(")
        rows[int(view)][tuple(values.split(","))] += 1
    return [(time, Counter(set(bag)) if case.distinct else bag) for (time, _, _), bag in zip(views, rows)]


def expected_results(case, views):
    results, before = [], Counter()
    for time, now in views:
        whole = case.report == "RSTREAM" and case.step
        results.append((time, now if whole else before - now if case.report == "DSTREAM" else now - before))
        before = now
    return [(time, rows) for time, rows in results if rows or case.step]


def ask_kbnctl(case, folder, rng):
    window = f"[RANGE {case.size}ms" + (f" STEP {case.step}ms]" if case.step else "]")
    (folder / "q.rq").write_text(f"REGISTER {case.report} <e:out> AS\n"
                                 f"SELECT {'DISTINCT' * case.distinct} ?A ?B ?C ?D\n"
                                 f"FROM STREAM <e:in> {window}\n{{ {case.root[1]} }}")
    for name, triples in (("schema.nt", case.schema), ("static.nt", case.static)):
        (folder / name).write_text("".join(statement(triple) + "\n" for triple in triples))
    lateness = rng.choice([0, 0, 4]) if case.step or not case.static + case.schema else 0
    delays = {time: rng.randint(0, lateness) for time, _ in case.events}
    lines = "".join(f"{time} {statement(triple)}\n"
                    for time, triple in sorted(case.events, key=lambda event: event[0] + delays[event[0]]))
    done = run("kbnctl", "stream", folder / "q.rq", "--ontology", folder / "schema.nt", "--static",
               folder / "static.nt", "--lateness", f"{lateness}ms", input=lines)
    names = {iri: name for name, iri in IRIS.items()}

    def values(cells):
        texts = [cells[name]["value"] if name in cells else "null" for name in VARIABLES]
        return tuple(names.get(text, text.removeprefix("e:")) for text in texts)
    return [(result.get("close", result.get("time")), Counter(map(values, result["rows"])))
            for result in map(json.loads, done.stdout.splitlines())]


def telling_case(seed, rng):
    """Draws until a case has one right answer, and some row in it. Every tenth may have none."""
    while True:
        case = random_case(seed, rng)
        views = ask_clingo(case)
        if views and (seed % 10 == 9 or any(rows for _, rows in expected_results(case, views))):
            return case, expected_results(case, views)


def test_random_cases_agree_with_clingo(tmp_path):
    for seed in range(SEEDS):
        rng = random.Random(seed)
        case, expected = telling_case(seed, rng)
        assert ask_kbnctl(case, tmp_path, rng) == expected, f"seed {seed}: {(tmp_path / 'q.rq').read_text()}"
