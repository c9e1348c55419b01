"""A seeded schedule of faults, and how each is made and undone."""
import collections
import contextlib
import json
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for
from losing import flip_bit, read_files
from soak.system import LINKS, MORTAL, SITE_WITH_SMALL_DISK
from soak.traffic import LABEL, label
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


@contextlib.contextmanager
def crash_back(system, kind, name):
    """The broker saves, works on, is killed, and starts from that save."""
    path = system.mesh.folder / f"{name}.db"
    before, saved = path.exists() and path.stat().st_mtime_ns, time.monotonic()
    running(system, kind, name).child.send_signal(signal.SIGUSR1)
    wait_for(lambda: path.exists() and path.stat().st_mtime_ns != before, f"the save of {name}")
    yield
    running(system, kind, name).kill()
    system.start(kind, name)
    system.forgotten[name].append((saved, time.monotonic()))


def messages_in(folder):
    return {(site.decode(), int(number)) for content in read_files(folder).values()
            for site, number in LABEL.findall(content)}


def links_of(name):
    return [way for way, in WAYS if name in way]


@contextlib.contextmanager
def flip(system, kind, name):
    """The site is cut off first, so that the damaged record is one that still waits."""
    log = system.mesh.data(name) / "log"
    with cut(system, *links_of(name)):
        yield
        assert running(system, kind, name).stop() == 0
    places = [(int(found[2]), path, found.start()) for path, content in read_files(log).items()
              if "damaged" not in path for found in LABEL.finditer(content)]
    if places:
        number, path, offset = sorted(places)[-min(3, len(places))]
        flip_bit(path, offset - 2)
        system.destroyed.add((name, number))
    system.start(kind, name)


@contextlib.contextmanager
def fill_disk(system, kind, name):
    system.disk.fill()
    yield
    system.disk.free()


@contextlib.contextmanager
def restore_folder(system, kind, name):
    folder, copy = system.mesh.data(name), system.mesh.folder / f"copy-{name}"
    assert running(system, kind, name).stop() == 0
    shutil.copytree(folder, copy)
    system.start(kind, name)
    yield
    assert running(system, kind, name).stop() == 0
    older = messages_in(copy / "log")
    system.destroyed.update(messages_in(folder / "log") - older)
    system.brought_back.update(older)
    shutil.rmtree(folder)
    shutil.move(copy, folder)
    system.start(kind, name)


@contextlib.contextmanager
def delete_folder(system, kind, name):
    with stall(system, kind, name):
        system.destroyed.update(messages_in(system.mesh.data(name) / "log"))
        shutil.rmtree(system.mesh.data(name), ignore_errors=True)
    yield


@contextlib.contextmanager
def fail_sync(system, kind, name):
    """The sync of a message that is about to be published fails, and its bytes never reach the disk."""
    soon = len(system.stations[name].sent) + 4
    system.stand_ins[name].set("lose", label(name, soon + soon % 2))
    yield


@contextlib.contextmanager
def step_clock(system, _, name):
    seconds = random.Random(len(system.stations[name].sent)).choice([-50 * 365 * 86400, -3600, 3600, 86400])
    system.stand_ins[name].set("clock", str(seconds))
    yield
    system.stand_ins[name].set("clock", "0")


def breaks_session(fault):
    """Whether it ends the connection between a router and its own broker, or takes the router's memory."""
    return (fault.target[0] in ("router", "broker")
            and fault.kind in (kill, restart, crash_back, flip, restore_folder, delete_folder))


def mortal(kind):
    return [(kind, name) for name in MORTAL[kind]]


def every(kind):
    return [(kind, name) for name in ("12" if kind == "aggregator" else SITES)]


# Each round makes each of these once, on one of its targets.
DECK = [
    (cut, BOTH_WAYS),
    (cut, WAYS),
    (cut, [tuple(links_of(name)) for name in SITES]),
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
    (crash_back, mortal("broker")),
    (flip, mortal("router")),
    (fill_disk, [("router", SITE_WITH_SMALL_DISK)]),
    (restore_folder, mortal("router")),
    (delete_folder, mortal("router")),
    (fail_sync, mortal("router")),
    (step_clock, [("clock", name) for name in MORTAL["router"]]),
]
# These excuse some losses or repeats. Every other round goes without them, so that nothing hides behind them.
DESTRUCTIVE = [crash_back, flip, restore_folder, delete_folder]


def schedule(generator, seconds, without=()):
    """Faults overlap, and each round ends in calm. Every eighth is stretched, to outlast the timeouts."""
    faults, start_s, rounds = [], 0, 0
    while start_s < seconds:
        length_s = min(ROUND_S * (4 if rounds % 8 == 7 else 1), seconds - start_s)
        left_out = [*without, *(DESTRUCTIVE if rounds % 2 else [])]
        faults += [Fault(start_s + generator.uniform(0, 0.5) * length_s, generator.uniform(0, 0.3) * length_s,
                         kind, generator.choice(targets)) for kind, targets in DECK if kind not in left_out]
        start_s, rounds = start_s + length_s, rounds + 1
    return sorted(faults, key=lambda fault: fault.start_s)


def inflict(system, faults, log, others):
    """Returns each fault with the times at which it really began and ended. A target has one at a time.
    It stops early when a fault fails, or one of the `others` that run beside it."""
    turns = {fault.target: threading.Lock() for fault in faults}
    system.zero = zero = time.monotonic()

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
