"""The whole system under random faults. KBN_SOAK_SECONDS makes it longer, and KBN_SOAK_SEED another."""
import collections
import contextlib
import itertools
import os
import random
import re
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from harness import BIN, wait_for
from soak import faults, readers, usage
from soak.system import MORTAL, System
from soak.traffic import WANTED, Station, account
from web import submit

SECONDS, SEED = int(os.environ.get("KBN_SOAK_SECONDS", 15)), int(os.environ.get("KBN_SOAK_SEED", 1))
BROKEN_PROMISES = ["lost", "out of order", "repeated without cause", "not asked for"]
# Before this, caches still fill. A sanitizer holds freed memory back, and looks for leaks itself.
LEAST_SECONDS_FOR_MEMORY = 1200


def flows(stations):
    return itertools.product(stations.values(), stations.values(), WANTED)


def await_last_messages(stations):
    def arrived(origin, target, way):
        return any(number == origin.numbers(way)[-1] for number, _ in target.arrivals[origin.name, way][::-1])

    with contextlib.suppress(AssertionError):  # the account says what is missing
        wait_for(lambda: all(arrived(*flow) for flow in flows(stations)), "the last messages")


def settle_accounts(stations, made):
    """A message may come twice only if it was under way while the router or broker at either end was gone."""
    crashes = [(fault.target[1], began, ended) for fault, began, ended in made
               if (fault.kind, fault.target[0]) in [(faults.kill, "router"), (faults.restart, "broker")]]
    totals, failures = collections.Counter(), []
    for origin, target, way in flows(stations):
        def may_repeat(number, arrived):
            return any(site in (origin.name, target.name) and origin.sent[number] < ended and began < arrived
                       for site, began, ended in crashes)

        counts = account(origin.numbers(way), target.arrivals[origin.name, way], may_repeat)
        totals.update(counts)
        failures += [f"{origin.name} to {target.name} by {way}: {counts[name]} {name}"
                     for name in BROKEN_PROMISES if counts[name]]
    sent = sum(len(station.sent) for station in stations.values())
    names = ["due", "received", "repeated after a crash", *BROKEN_PROMISES]
    return [f"messages: {sent} sent; " + ", ".join(f"{totals[name]} {name}" for name in names)], failures


def judge_usage(samples):
    sanitized = re.search(rb"__[at]san_init", (BIN / "kbn-router").read_bytes())
    judged = usage.Usage._fields if SECONDS >= LEAST_SECONDS_FOR_MEMORY and not sanitized else ["descriptors"]
    lines, failures = [f"judged: {', '.join(judged)}"], []
    for (kind, name), series in samples.items():
        early, late = usage.early_and_late(series)
        lines.append(f"{kind} {name}: {early.resident_kb} kB, then {late.resident_kb} kB; "
                     f"{early.descriptors} descriptors, then {late.descriptors}")
        failures += [f"{kind} {name} grows in {figure}" for figure in judged
                     if figure in usage.growth(early, late, usage.allowance(kind, SECONDS))]
    return lines, failures


def test_no_message_is_lost_and_nothing_grows(spawn, sites, tmp_path, capsys):
    print(heading := f"soak: {SECONDS} s with the seed {SEED}; logs are in {tmp_path}")
    with contextlib.ExitStack() as cleanup:
        system = System(spawn, sites, cleanup)
        system.start_all()
        system.stations = stations = {
            name: cleanup.enter_context(contextlib.closing(Station(name, system.mesh.ports[name])))
            for name in system.names}
        for station in stations.values():
            station.await_subscription()
        pids = {(kind, name): process.child.pid for kind in usage.ALLOWED
                for name, process in system.processes(kind).items() if name not in MORTAL[kind]}
        fault_log, usage_log = (cleanup.enter_context(open(tmp_path / name, "w"))
                                for name in ("faults.txt", "usage.txt"))
        ending, end = threading.Event(), time.monotonic() + SECONDS
        with ThreadPoolExecutor(len(stations) + 3) as pool:
            publishers = [pool.submit(station.publish_until, ending) for station in stations.values()]
            pages = pool.submit(readers.browse, system, ending)
            events = pool.submit(readers.follow_events, system.survivor, ending)
            samples = pool.submit(usage.watch, pids, ending, usage_log)
            others = [*publishers, pages, events, samples]
            try:
                schedule = faults.schedule(random.Random(SEED), SECONDS)
                made = faults.inflict(system, schedule, fault_log, others)
                wait(others, end - time.monotonic(), FIRST_EXCEPTION)
            finally:
                ending.set()
            submit(system.survivor, "/api/v1/overrides", kind="silence", from_="a", for_="1s")  # a last event
        for each in others:
            each.result()
        await_last_messages(stations)

        messages, broken = settle_accounts(stations, made)
        figures, grown = judge_usage(samples.result())
        with capsys.disabled():
            print("", heading, faults.summary(made), *messages,
                  f"read: {pages.result()} pages, {events.result()} events", *figures, sep="\n")
        assert broken + grown == []
        system.await_health()


def test_the_account_finds_each_broken_promise():
    arrivals = [(0, 1), (0, 2), (4, 3), (2, 4), (4, 9), (5, 9)]
    assert account(range(0, 8, 2), arrivals, lambda number, arrived: arrived < 5) == {
        "due": 4, "received": 6, "repeated after a crash": 1, **dict.fromkeys(BROKEN_PROMISES, 1)}


def test_a_leak_is_growth_and_a_cache_that_fills_or_a_spike_is_not():
    def grown(series):
        early, late = usage.early_and_late([series(second) for second in range(1200)])
        return usage.growth(early, late, usage.allowance("router", 1200))

    assert grown(lambda s: (2000 + s, 20)) == ["resident_kb"]
    assert grown(lambda s: (2000, 20 + s // 100)) == ["descriptors"]
    assert grown(lambda s: (2000 + 10 * min(s, 300), 20)) == []
    assert grown(lambda s: (9000, 90) if s > 1150 else (2000, 20)) == []
