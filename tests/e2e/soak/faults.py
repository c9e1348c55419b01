"""A seeded schedule of faults, and how each is made and undone."""
import collections
import contextlib
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from soak.system import LINKS, MORTAL
from web import submit

ROUND_S = 20
Fault = collections.namedtuple("Fault", "start_s length_s kind target")
WAYS = [(near + far,) for link in LINKS.split() for near, far in (link, link[::-1])]
BOTH_WAYS = [(link, link[::-1]) for link in LINKS.split()]
SITES = "abcd"


@contextlib.contextmanager
def impaired(system, ways, **settings):
    relays = [relay for way in ways for relay in system.relays[way]]
    for relay in relays:
        vars(relay).update(settings)
    yield
    for relay in relays:
        vars(relay).update(dict.fromkeys(settings, 0))


def cut(system, *ways):
    return impaired(system, ways, silent=True, cut=True)


def slow(system, *ways):
    return impaired(system, ways, delay_s=0.15)


def lossy(system, *ways):
    return impaired(system, ways, loss=0.2)


def running(system, kind, name):
    process = system.processes(kind)[name]
    assert process.child.poll() is None, f"{kind} {name} has ended by itself:\n{process.log()[-4000:]}"
    return process


@contextlib.contextmanager
def kill(system, kind, name):
    running(system, kind, name).kill()
    yield
    system.start(kind, name)


@contextlib.contextmanager
def restart(system, kind, name):
    assert running(system, kind, name).stop() == 0
    yield
    system.start(kind, name)


@contextlib.contextmanager
def stall(system, kind, name):
    running(system, kind, name).child.send_signal(signal.SIGSTOP)
    yield
    running(system, kind, name).child.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def reload(system, kind, name):
    system.edit_mesh()
    running(system, kind, name).reload()
    yield


@contextlib.contextmanager
def drain(system, name):
    made = submit(system.survivor, "/api/v1/overrides", kind="drain", from_=name, for_="1h").xml
    yield
    submit(system.survivor, "/api/v1/overrides", "DELETE", id=made.get("id"))


@contextlib.contextmanager
def subscribe(system, name):
    """A subscription that covers the lasting one, so that the site's table changes under it."""
    client, topic = system.stations[name].paho, f"kbn/subscribe/visitor/{time.monotonic_ns()}"
    client.publish(topic, json.dumps({"topic": "lab/#", "where": "value > 0"}), 1, retain=True)
    yield
    client.publish(topic, "", 1, retain=True)


def mortal(kind):
    return [(kind, name) for name in MORTAL[kind]]


def every(kind):
    return [(kind, name) for name in ("12" if kind == "aggregator" else SITES)]


# Each round makes each of these once, on one of its targets.
DECK = [
    (cut, BOTH_WAYS),
    (cut, WAYS),
    (cut, [tuple(way for way, in WAYS if name in way) for name in SITES]),
    (slow, BOTH_WAYS),
    (lossy, BOTH_WAYS),
    (kill, mortal("router")),
    (kill, mortal("monitor")),
    (kill, mortal("aggregator")),
    (restart, mortal("broker")),
    (restart, mortal("router")),
    (stall, every("router") + every("monitor") + every("aggregator")),
    (reload, every("router")),
    (reload, every("monitor")),
    (reload, every("aggregator")),
    (drain, [(name,) for name in SITES]),
    (subscribe, [(name,) for name in SITES]),
]


def schedule(generator, seconds):
    """Faults overlap, and each round ends in calm. Every eighth is stretched, to outlast the timeouts."""
    faults, start_s = [], 0
    while start_s < seconds:
        stretched = len(faults) // len(DECK) % 8 == 7
        length_s = min(ROUND_S * (4 if stretched else 1), seconds - start_s)
        faults += [Fault(start_s + generator.uniform(0, 0.5) * length_s, generator.uniform(0, 0.3) * length_s,
                         kind, generator.choice(targets)) for kind, targets in DECK]
        start_s += length_s
    return sorted(faults, key=lambda fault: fault.start_s)


def inflict(system, faults, log, others):
    """Returns each fault with the times at which it really began and ended. A target has one at a time.
    It stops early when a fault fails, or one of the `others` that run beside it."""
    turns, zero = {fault.target: threading.Lock() for fault in faults}, time.monotonic()

    def make(fault):
        with turns[fault.target]:
            began = time.monotonic()
            with fault.kind(system, *fault.target):
                time.sleep(fault.length_s)
        print(f"{began - zero:.1f} s to {time.monotonic() - zero:.1f} s:", fault.kind.__name__, *fault.target,
              file=log, flush=True)
        return fault, began, time.monotonic()

    with ThreadPoolExecutor(2 * len(DECK)) as pool:
        made = []
        for fault in faults:
            time.sleep(max(0, zero + fault.start_s - time.monotonic()))
            if any(each.done() and each.exception() for each in others + made):
                break
            made.append(pool.submit(make, fault))
    return [each.result() for each in made]


def summary(made):
    kinds = collections.Counter(" ".join([fault.kind.__name__, *MORTAL.keys() & fault.target])
                                for fault, _, _ in made)
    return f"{len(made)} faults: " + ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
