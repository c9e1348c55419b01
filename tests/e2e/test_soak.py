"""The whole system under random faults. KBN_SOAK_SECONDS makes it longer, and KBN_SOAK_SEED another."""
import contextlib
import os
import random
import re
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from harness import BIN, wait_for
from soak import faults, readers, usage
from soak.accounts import BROKEN_PROMISES, Judge, account, flows
from soak.system import MORTAL, System
from soak.traffic import Station
from web import submit

SECONDS, SEED = int(os.environ.get("KBN_SOAK_SECONDS", 15)), int(os.environ.get("KBN_SOAK_SEED", 1))
# Before this, caches still fill. A sanitizer holds freed memory back, and looks for leaks itself.
LEAST_SECONDS_FOR_MEMORY = 1200


def await_last_messages(stations):
    def arrived(origin, target, way, qos):
        last = origin.numbers(way, qos)[-1]
        return any(number == last for number, _ in target.arrivals[origin.name, way, qos][::-1])

    with ThreadPoolExecutor(len(stations)) as pool:
        list(pool.map(Station.publish_last, stations.values()))
    with contextlib.suppress(AssertionError):  # the account says what is missing
        wait_for(lambda: all(arrived(*flow) for flow in flows(stations) if flow[3]), "the last messages")
        # One of QoS 0 may have a reason not to come.
        wait_for(lambda: all(arrived(*flow) for flow in flows(stations)), "those of QoS 0", patience=5)


def await_equal_retained_values(judge):
    with contextlib.suppress(AssertionError):
        wait_for(lambda: not judge.retained_values(), "equal retained values")
    return judge.retained_values()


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
                schedule = faults.schedule(random.Random(SEED), SECONDS,
                                           without=[] if system.disk.mounted else [faults.fill_disk])
                made = faults.inflict(system, schedule, fault_log, others)
                wait(others, end - time.monotonic(), FIRST_EXCEPTION)
            finally:
                ending.set()
            submit(system.survivor, "/api/v1/overrides", kind="silence", from_="a", for_="1s")  # a last event
        for each in others:
            each.result()
        system.await_health()
        await_last_messages(stations)

        judge = Judge(system, made)
        unequal = await_equal_retained_values(judge)
        messages, broken = judge.messages()
        figures, grown = judge_usage(samples.result())
        with capsys.disabled():
            print("", heading, faults.summary(made), messages,
                  f"read: {pages.result()} pages, {events.result()} events", *figures, *broken, *unequal,
                  sep="\n")
        assert broken + unequal + grown == []


def test_the_account_finds_each_broken_promise():
    arrivals = [(0, 1), (0, 2), (4, 3), (2, 4), (4, 9), (5, 9)]
    counts, wrong = account(range(0, 8, 2), arrivals, lambda number, arrived: arrived < 5)
    assert counts == {"due": 4, "received": 6, "repeated after a fault": 1,
                      **dict.fromkeys(BROKEN_PROMISES, 1)}
    assert [number for number, _ in wrong] == [2, 4, 5, 6]


def test_a_fault_excuses_only_the_gap_that_it_falls_in():
    def excuse(number, after, before):
        return "excused" if after < 25 < before else None

    counts, wrong = account(range(7), [(0, 10), (2, 20), (5, 30)], None, excuse)
    assert counts["excused"] == 2 and wrong == [(1, "lost"), (6, "lost")]


def test_a_leak_is_growth_and_a_cache_that_fills_or_a_spike_is_not():
    def grown(series):
        early, late = usage.early_and_late([series(second) for second in range(1200)])
        return usage.growth(early, late, usage.allowance("router", 1200))

    assert grown(lambda s: (2000 + s, 20)) == ["resident_kb"]
    assert grown(lambda s: (2000, 20 + s // 100)) == ["descriptors"]
    assert grown(lambda s: (2000 + 10 * min(s, 300), 20)) == []
    assert grown(lambda s: (9000, 90) if s > 1150 else (2000, 20)) == []
