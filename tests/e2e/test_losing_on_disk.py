"""A router's log under damage, failing and full disks, old copies, and a clock that steps."""
import os
import shutil
import signal
import time

import pytest
from harness import wait_for
from losing import (assert_same, await_alert, await_last, expect_all, fill_log, find_in_log, flip_bit,
                    keep_talking, noise, numbered, publish_all, put_on_small_disk, read_files, restart, slow)
from monitors import StandIns
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

HOUR_S, YEAR_S = 3600, 365 * 86400


def with_b_away(mesh):
    """Starts the sites, stops the router of b, and returns a subscriber there."""
    mesh.start()
    assert mesh.routers["b"].stop() == 0
    return mesh.client("b", "plant/#")


def stand_ins_for(mesh, name):
    stand_ins = StandIns(mesh.folder / "stand-ins")
    mesh.environments[name] = stand_ins.environment
    return stand_ins


@pytest.mark.parametrize("damaged, part, size", [
    (4, "payload", 100), (4, "header", 100), (49, "payload", 100), slow(0, "payload", 100),
    slow(4, "payload", 200000)])
def test_a_flipped_bit_costs_one_message_and_is_reported(watched_sites, damaged, part, size):
    mesh, sent = watched_sites("ab"), numbered(50, size=size)
    subscriber = with_b_away(mesh)
    fill_log(mesh, "a", sent[:damaged], group=1)
    sizes_before = {path: len(content) for path, content in read_files(mesh.data("a") / "log").items()}
    fill_log(mesh, "a", sent[damaged:], group=1)
    assert mesh.routers["a"].stop() == 0
    label = sent.pop(damaged)[:20]
    path, offset = find_in_log(mesh, "a", label)
    flip_bit(path, offset + 50 if part == "payload" else sizes_before[path] + 1)
    for name in "ab":
        mesh.start_router(name)
    mesh.client("a").publish("plant/x", "end")
    got = await_last(subscriber, "end")
    # A record whose header alone is damaged may be saved.
    assert_same([each for each in got if part == "payload" or not each.startswith(label)], sent + ["end"])
    await_alert(mesh, "a", "damage")
    assert any(label.encode() in content for content in read_files(mesh.data("a") / "log/damaged").values())


def test_a_flipped_bit_in_a_burst_costs_one_message(sites):
    mesh, sent = sites("ab").start(), numbered(50, size=100)
    mesh.routers["b"].stop()
    subscriber = mesh.client("b", "plant/#")
    mesh.routers["a"].child.send_signal(signal.SIGSTOP)
    publish_all(mesh.client("a"), "plant/x", sent)
    mesh.routers["a"].child.send_signal(signal.SIGCONT)
    wait_for(lambda: find_in_log(mesh, "a", sent[-1]), "the log")
    mesh.routers["a"].stop()
    path, offset = find_in_log(mesh, "a", sent.pop(4))
    flip_bit(path, offset + 50)
    for name in "ab":
        mesh.start_router(name)
    mesh.client("a").publish("plant/x", "end")
    expect_all(subscriber, sent + ["end"])


@pytest.mark.parametrize("where", [slow(100), 1500000, slow(2999000)])
def test_a_flipped_bit_in_a_large_message_costs_just_that_message(watched_sites, where):
    mesh, large = watched_sites("ab").start(), noise(3000000)
    mesh.routers["b"].stop()
    subscriber = mesh.client("b", "plant/#")
    fill_log(mesh, "a", ["<first>", large, second := noise(500000), "<last>"], group=1)
    mesh.routers["a"].stop()
    flip_bit(*find_in_log(mesh, "a", large[where:where + 20]))
    for name in "ab":
        mesh.start_router(name)
    expect_all(subscriber, ["<first>", second, "<last>"])
    await_alert(mesh, "a", "damage")


@pytest.mark.parametrize("site", ["a", "b"])
def test_a_flipped_bit_in_the_journal_costs_no_message(watched_sites, site):
    mesh = watched_sites("ab").start()
    subscriber, sent = mesh.client("b", "plant/#"), numbered(50)
    publish_all(mesh.client("a"), "plant/x", sent[:10])
    expect_all(subscriber, sent[:10])
    assert mesh.routers["b"].stop() == 0
    fill_log(mesh, "a", sent[10:])
    assert mesh.routers["a"].stop() == 0
    segment = max((mesh.data(site) / "journal").glob("*.log"))
    flip_bit(segment, segment.stat().st_size // 2)
    for name in "ab":
        mesh.start_router(name)
    expect_all(subscriber, sent, may_repeat=True)
    await_alert(mesh, site, "damage")


@pytest.mark.parametrize("qos, then_killed", [(1, True), (2, False), slow(1, False), slow(2, True)])
def test_what_a_failed_sync_has_lost_is_written_anew(sites, qos, then_killed):
    mesh, sent = sites("ab"), numbered(9)
    stand_ins = stand_ins_for(mesh, "a")
    subscriber = with_b_away(mesh)
    fill_log(mesh, "a", sent[:4], qos=qos)
    stand_ins.set("lose", sent[4])
    mesh.client("a").publish("plant/x", sent[4], qos)
    wait_for(lambda: not (stand_ins.folder / "lose").exists(), "the sync to fail")
    fill_log(mesh, "a", sent[5:], qos=qos)
    mesh.routers["a"].wait_for_log("Input/output error")
    if then_killed:
        restart(mesh, "a", kill=True)
    mesh.start_router("b")
    expect_all(subscriber, sent, may_repeat=qos == 1 and then_killed)


def test_a_single_failed_sync_raises_an_alert(watched_sites):
    mesh = watched_sites("ab")
    stand_ins_for(mesh, "a").set("lose", "<doomed>")
    mesh.start().client("a").publish("plant/x", "<doomed>")
    await_alert(mesh, "a", "Input/output error")


@pytest.mark.parametrize("count, size", [(150, 200000), slow(12, 4000000), slow(1500, 20000)])
def test_a_small_disk_is_enough_for_messages_that_are_delivered(sites, count, size):
    mesh = sites("ab")
    put_on_small_disk(mesh, "a")
    mesh.start()
    subscriber, publisher, sent = mesh.client("b", "plant/#"), mesh.client("a"), numbered(count, size=size)
    arrived = subscriber.messages
    for number, payload in enumerate(sent):
        publisher.paho.publish("plant/x", payload, 1)
        wait_for(lambda: len(arrived) > number, f"message {number}", pause_s=0.002)
    assert_same(subscriber.payloads(), sent)


def test_a_backlog_that_fills_the_disk_waits_at_the_broker(watched_sites):
    mesh, sent = watched_sites("ab"), numbered(150, size=200000)
    put_on_small_disk(mesh, "a")
    subscriber = with_b_away(mesh)
    publish_all(mesh.client("a"), "plant/x", sent)
    await_alert(mesh, "a", "space|disk")
    mesh.start_router("b")
    expect_all(subscriber, sent)


@pytest.mark.parametrize("qos, restarts", [(1, False), (2, False), (1, True)])
def test_a_full_disk_stops_neither_deliveries_to_its_site_nor_transit(watched_sites, qos, restarts):
    mesh = watched_sites("ab bc")
    disk = put_on_small_disk(mesh, "b")
    mesh.start()
    at = {name: mesh.client(name, "plant/out" if name == "a" else "plant/in") for name in "abc"}
    disk.fill()
    publish_all(at["b"], "plant/out", outbound := numbered(5, "out", 200000), qos)
    await_alert(mesh, "b", "space|disk")
    if restarts:
        mesh.routers["b"].stop()
        mesh.start_router("b")
    publish_all(at["a"], "plant/in", inbound := numbered(300, "in", 1000), qos)
    for name in "bc":
        expect_all(at[name], inbound)
    disk.free()
    expect_all(at["a"], outbound)


@pytest.mark.parametrize("restored, taken, qos", [
    ("a", 1500, 1), ("a", 100, 2), ("b", 100, 2), slow("a", 500, 1), slow("a", 1500, 2), slow("ab", 1500, 1)])
def test_a_folder_that_is_put_back_from_an_older_copy_loses_nothing_new(sites, restored, taken, qos):
    mesh = sites("ab")
    # Whether a backlog swamps the subscriber has its own tests.
    mesh.start_broker("b", "allow_anonymous true\nmax_queued_messages 0")
    mesh.start()
    subscriber, publisher = mesh.client("b", "plant/#"), mesh.client("a")
    first, second, third = numbered(10, "first"), numbered(500, "again"), numbered(taken, "third")

    def deliver_and_stop(payloads):
        publish_all(publisher, "plant/x", payloads, qos)
        await_last(subscriber, payloads[-1])
        keep_talking(mesh, 0.5)
        for name in "ab":
            assert mesh.routers[name].stop() == 0

    deliver_and_stop(first)
    for name in "ab":
        shutil.copytree(mesh.data(name), mesh.folder / f"copy-{name}")
        mesh.start_router(name)
    deliver_and_stop(second)
    for name in restored:
        shutil.rmtree(mesh.data(name))
        shutil.copytree(mesh.folder / f"copy-{name}", mesh.data(name))
    mesh.start_router("a")
    fill_log(mesh, "a", third, qos=qos)
    mesh.start_router("b")
    await_last(subscriber, third[-1])
    assert_same(subscriber.payloads("plant/x"), first + second + third)


@pytest.mark.parametrize("part", [".", "log", slow("journal")])
def test_a_router_whose_folder_is_deleted_makes_a_new_one_and_says_so(watched_sites, part):
    mesh, sent = watched_sites("ab"), numbered(20)
    subscriber = with_b_away(mesh)
    shutil.rmtree(os.path.normpath(mesh.data("a") / part))
    fill_log(mesh, "a", sent, qos=2)
    await_alert(mesh, "a", "delet|remov")
    restart(mesh, "a", kill=True)
    mesh.start_router("b")
    expect_all(subscriber, sent)


@pytest.mark.parametrize("site", ["a", "b"])
def test_messages_flow_on_while_a_folder_is_deleted(watched_sites, site):
    mesh = watched_sites("ab").start()
    subscriber, publisher, sent = mesh.client("b", "plant/#"), mesh.client("a"), numbered(200, size=200000)
    for start in range(0, len(sent), 20):
        publish_all(publisher, "plant/x", sent[start:start + 20])
        await_last(subscriber, sent[start + 19])
        if start == 0:
            shutil.rmtree(mesh.data(site))
    assert_same(subscriber.payloads(), sent)
    await_alert(mesh, site, "delet|remov")


def pass_to_c(mesh, count, size):
    """Sends messages that only c wants, in tens, each ten once the last has arrived."""
    subscriber, publisher = mesh.client("c", "plant/c"), mesh.client("a")
    for _ in range(count // 10):
        publish_all(publisher, "plant/c", ["x" * size] * 10)
        wait_for(lambda: len(subscriber.messages) == 10, "ten messages at c")
        subscriber.messages.clear()
    subscriber.close()


@pytest.mark.parametrize("log_size, size, restarts", [("2MB", 20000, False), ("2MB", 20000, True),
                                                      slow(None, 2000000, False)])
def test_what_waits_for_one_site_outlasts_the_traffic_to_another(sites, log_size, size, restarts):
    mesh, sent = sites("ab ac"), numbered(3)
    mesh.topics = {"b": "plant/b", "c": "plant/c"}
    mesh.extra = f"[router]\ndead_after = 5s\nlog_size = {log_size}\n" if log_size else ""
    subscriber = with_b_away(mesh)
    for payload in sent[:2]:
        fill_log(mesh, "a", [payload], "plant/b")
        pass_to_c(mesh, 150, size)
    if restarts:
        restart(mesh, "a", kill=True)
    mesh.client("a").publish("plant/b", sent[2])
    mesh.start_router("b")
    expect_all(subscriber, sent)


def test_a_site_whose_backlog_overflows_costs_another_site_nothing_and_is_named(watched_sites):
    mesh = watched_sites("ab ac")
    mesh.topics = {"b": "plant/b", "c": "plant/c"}
    mesh.extra = "[router]\ndead_after = 5s\nlog_size = 2MB\n"
    subscriber = with_b_away(mesh)
    assert mesh.routers["c"].stop() == 0
    fill_log(mesh, "a", sent := numbered(3), "plant/b")
    fill_log(mesh, "a", numbered(300, "for c", 20000), "plant/c", group=10)
    await_alert(mesh, "a", "overflow", r"\bc\b")
    mesh.start_router("b")
    expect_all(subscriber, sent)


@pytest.mark.parametrize("site, wrong_by_s, restarts", [
    ("a", "since 1970", False), ("a", "since 1970", True), ("a", YEAR_S, False),
    slow("a", -2 * HOUR_S, False), slow("b", "since 1970", False)])
def test_messages_do_not_age_when_the_clock_is_set(sites, site, wrong_by_s, restarts):
    mesh, sent = sites("ab"), numbered(5)
    stand_ins = stand_ins_for(mesh, site)
    stand_ins.set("clock", str(100 - int(time.time()) if wrong_by_s == "since 1970" else wrong_by_s))
    subscriber, began = with_b_away(mesh), time.monotonic()
    properties = Properties(PacketTypes.PUBLISH)
    properties.MessageExpiryInterval = HOUR_S
    fill_log(mesh, "a", sent[:4], properties=properties)
    fill_log(mesh, "a", sent[4:], "plant/state", retain=True, properties=properties)
    stand_ins.set("clock", "0")
    if restarts:
        restart(mesh, "a")
    mesh.start_router("b")
    mesh.client("a").publish("plant/x", "end")
    expect_all(subscriber, sent + ["end"])
    for message in subscriber.messages[:5]:
        assert HOUR_S - (time.monotonic() - began) - 3 <= message.properties.MessageExpiryInterval <= HOUR_S
    assert mesh.retained("a") == mesh.retained("b") == {"plant/state": sent[4]}


@pytest.mark.parametrize("wrong_by_s", [-50 * YEAR_S, YEAR_S])
def test_a_wrong_clock_does_not_keep_a_later_retained_value_from_winning(sites, wrong_by_s):
    mesh = sites("ab")
    stand_ins_for(mesh, "a").set("clock", str(wrong_by_s))
    mesh.start()
    for turn, author in enumerate("baba"):
        mesh.client(author).publish("plant/state", str(turn), retain=True)
        wait_for(lambda: mesh.retained("a") == mesh.retained("b") == {"plant/state": str(turn)},
                 f"the value of turn {turn}")
