"""Retained values never go back in time, and finding them costs no live message."""
import shutil
import signal

import pytest
from harness import wait_for
from losing import (Flow, await_alert, await_retained, fill_log, find_in_log, flip_bit, keep_talking, noise,
                    restart, retain_through, retained_groups, slow)
from packets import Script, put_proxy_before, read_retained, write_retained

# A router compares its retained values with its broker's a few seconds after it has connected.
COMPARISON_S = 5


def persistent(mesh, name):
    return (f"allow_anonymous true\npersistence true\npersistence_location {mesh.folder}/\n"
            f"persistence_file {name}.db")


def state(mesh, name):
    values = read_retained(mesh.ports[name], "plant/state/#")
    return {topic.removeprefix("plant/state/"): value.decode() for topic, value in values.items()}


def set_everywhere(mesh, author, values, expected):
    client = mesh.client(author)
    for key, value in values.items():
        client.publish(f"plant/state/{key}", value, retain=True)
    client.close()
    wait_for(lambda: all(state(mesh, name) == expected for name in mesh.names), f"{expected} everywhere")


@pytest.mark.parametrize("author, router", [("a", "stays"), ("b", "stays"), ("a", "is killed"),
                                            slow("b", "is killed"), slow("c", "is stopped")])
def test_a_broker_that_comes_back_from_an_older_save_rolls_nothing_back(sites, author, router):
    mesh = sites("ab bc")
    mesh.start_broker("b", persistent(mesh, "b"))
    mesh.start()
    old = {"changed": "old", "deleted": "old", "same": "same"}
    new = {"changed": "new", "added": "new", "same": "same"}
    set_everywhere(mesh, author, old, old)
    keep_talking(mesh, 0)
    mesh.brokers["b"].child.send_signal(signal.SIGUSR1)
    wait_for((mesh.folder / "b.db").exists, "the save")
    set_everywhere(mesh, author, {"changed": "new", "deleted": "", "added": "new"}, new)
    keep_talking(mesh, 0)
    watchers = [mesh.client(name, "plant/state/#") for name in "ac"]

    if router == "is stopped":
        assert mesh.routers["b"].stop() == 0
    elif router == "is killed":
        mesh.routers["b"].kill()
    mesh.brokers["b"].kill()
    mesh.start_broker("b", persistent(mesh, "b"))
    if router != "stays":
        mesh.start_router("b")
    wait_for(lambda: state(mesh, "b") == new or state(mesh, "a") != new, "the values at b to be put right")
    keep_talking(mesh, COMPARISON_S)
    assert {name: state(mesh, name) for name in "abc"} == dict.fromkeys("abc", new)
    assert [sorted(watcher.payloads()) for watcher in watchers] == [sorted(new.values())] * 2


def test_what_is_published_after_such_a_crash_and_before_the_router_is_back_stands(sites):
    mesh = sites("ab")
    mesh.start_broker("b", persistent(mesh, "b"))
    mesh.start()
    set_everywhere(mesh, "a", {"x": "1", "y": "1"}, {"x": "1", "y": "1"})
    mesh.brokers["b"].child.send_signal(signal.SIGUSR1)
    wait_for((mesh.folder / "b.db").exists, "the save")
    set_everywhere(mesh, "a", {"x": "2", "y": "2"}, {"x": "2", "y": "2"})
    assert mesh.routers["b"].stop() == 0
    mesh.brokers["b"].kill()
    mesh.start_broker("b", persistent(mesh, "b"))
    mesh.client("b").publish("plant/state/x", "3", retain=True)
    mesh.start_router("b")
    wait_for(lambda: state(mesh, "a") == state(mesh, "b") == {"x": "3", "y": "2"}, "the latest of each")


@pytest.mark.parametrize("restarted, qos, per_second, count, size", [
    ("a", 1, 400, 10000, 1000), slow("a", 1, 100, 10000, 1000), slow("b", 1, 400, 10000, 1000),
    slow("a", 2, 400, 10000, 1000), slow("a", 1, 400, 1500, 8000)])
def test_restarts_among_many_retained_values_lose_no_live_message(sites, restarted, qos, per_second, count,
                                                                  size):
    mesh = sites("ab")
    # A router that reads a replay at once leaves its broker's queue full for too short a time.
    put_proxy_before(mesh, restarted, Script)
    mesh.start()
    retain_through(mesh, "a", "b", groups := retained_groups(count, size))
    flow = Flow(mesh.client("a"), mesh.client("b", "plant/x"), per_second, qos)
    for _ in range(3):
        flow.advances()
        restart(mesh, restarted)
    flow.advances(100)
    flow.finish()
    for name in "ab":
        await_retained(mesh, name, groups)


@pytest.mark.parametrize("count, size", [(20000, 1000), slow(3000, 10000)])
def test_values_from_before_the_first_start_are_all_found_or_an_alert_says_why(watched_sites, count, size):
    mesh, groups = watched_sites("ab"), retained_groups(count, size)
    mesh.start_broker("a")
    for values in groups.values():
        write_retained(mesh.ports["a"], values)
    mesh.launch()
    subscriber, publisher = mesh.client("b", "plant/x"), mesh.client("a")
    await_alert(mesh, "a", "max_queued_messages", unless=lambda: all(
        read_retained(mesh.ports["b"], each) == values for each, values in groups.items()))
    publisher.publish("plant/x", "live")
    subscriber.expect("live")


@pytest.mark.parametrize("count, size", [(3000, 1000), slow(20000, 1000), slow(70000, 20)])
def test_with_the_setting_that_the_alert_names_all_are_found(sites, count, size):
    mesh, groups = sites("ab"), retained_groups(count, size)
    mesh.start_broker("a", "allow_anonymous true\nmax_queued_messages 100000")
    for values in groups.values():
        write_retained(mesh.ports["a"], values)
    await_retained(mesh.launch(), "b", groups)


@pytest.mark.parametrize("link, count", [("bc", 3000), slow("ac", 100000)])
def test_a_new_site_gets_all_retained_values(sites, link, count):
    mesh = sites("ab").start()
    retain_through(mesh, "a", "b", groups := retained_groups(count, 200))
    mesh.links.append(link)
    mesh.launch()
    for name in "ab":
        mesh.routers[name].reload()
    await_retained(mesh, "c", groups)


@pytest.mark.parametrize("event", ["its router restarts", slow("its router is killed"),
                                   slow("the origin's router restarts"), "its broker restarts"])
def test_a_broker_without_retained_values_gets_an_old_command_only_once(sites, event):
    mesh, settings = sites("ab"), "allow_anonymous true\nretain_available false"
    mesh.start_broker("b", settings)
    mesh.start()
    subscriber = mesh.client("b", "plant/state/#")
    mesh.client("a").publish("plant/state/door", "open", retain=True)
    subscriber.expect("open")
    keep_talking(mesh, 1)
    expected = ["open"]
    if event == "its broker restarts":
        subscriber.close()
        mesh.routers["b"].child.send_signal(signal.SIGSTOP)
        mesh.brokers["b"].stop()
        mesh.start_broker("b", settings)
        subscriber, expected = mesh.client("b", "plant/state/#"), []
        mesh.routers["b"].child.send_signal(signal.SIGCONT)
        wait_for(lambda: "kbn-router-b" in mesh.brokers["b"].log(), "the router to connect")
    else:
        restart(mesh, "a" if "origin" in event else "b", kill="killed" in event)
    keep_talking(mesh, COMPARISON_S)
    assert subscriber.payloads() == expected and state(mesh, "a") == {"door": "open"}


def test_a_new_site_without_retained_values_is_not_given_old_commands_as_live_ones(sites):
    mesh = sites("ab").start()
    set_everywhere(mesh, "a", {"door": "open"}, {"door": "open"})
    mesh.links.append("ac")
    mesh.start_broker("c", "allow_anonymous true\nretain_available false")
    subscriber = mesh.client("c", "plant/state/#")
    mesh.write_mesh()
    for name in "ab":
        mesh.routers[name].reload()
    keep_talking(mesh.start(), COMPARISON_S)
    assert subscriber.payloads() == []


def test_a_retained_value_whose_record_is_damaged_still_arrives(sites):
    mesh = sites("ab").start()
    set_everywhere(mesh, "a", {"x": "old"}, {"x": "old"})
    mesh.routers["b"].stop()
    fill_log(mesh, "a", ["<the new value>"], "plant/state/x", retain=True)
    mesh.routers["a"].stop()
    flip_bit(*find_in_log(mesh, "a", "new value"))
    for name in "ab":
        mesh.start_router(name)
    wait_for(lambda: state(mesh, "b") == {"x": "<the new value>"}, "the value")


@pytest.mark.parametrize("site, how", [("a", "restored"), slow("a", "emptied"), slow("b", "restored"),
                                       slow("b", "emptied")])
def test_an_old_or_empty_folder_rolls_no_retained_value_back(sites, site, how):
    mesh = sites("ab").start()
    set_everywhere(mesh, "a", old := {"changed": "old", "deleted": "old"}, old)
    mesh.routers[site].stop()
    shutil.copytree(mesh.data(site), mesh.folder / "copy")
    mesh.start_router(site)
    set_everywhere(mesh, "a", {"changed": "new", "deleted": "", "added": "new"},
                   new := {"changed": "new", "added": "new"})
    keep_talking(mesh, 0.5)
    mesh.routers[site].stop()
    shutil.rmtree(mesh.data(site))
    if how == "restored":
        shutil.copytree(mesh.folder / "copy", mesh.data(site))
    mesh.start_router(site)
    keep_talking(mesh, COMPARISON_S)
    assert state(mesh, "a") == state(mesh, "b") == new
    set_everywhere(mesh, site, {"changed": "newer"}, {**new, "changed": "newer"})


def test_a_site_moves_to_an_empty_broker(sites):
    mesh = sites("ab").start()
    set_everywhere(mesh, "a", {"a": "1"}, {"a": "1"})
    set_everywhere(mesh, "b", {"b": "2"}, values := {"a": "1", "b": "2"})
    del mesh.ports["b"]
    mesh.start_broker("b")
    mesh.write_mesh()
    for name in "ab":
        mesh.routers[name].reload()
    wait_for(lambda: state(mesh, "b") == values, "the values at the new broker")
    keep_talking(mesh, COMPARISON_S)
    assert state(mesh, "a") == values


@pytest.mark.parametrize("qos", [0, slow(1)])
def test_a_value_that_is_set_back_while_the_router_is_away_is_believed(sites, qos):
    mesh = sites("ab")
    mesh.start_broker("a", persistent(mesh, "a"))
    mesh.start()
    for value in "off", "on":
        set_everywhere(mesh, "a", {"x": value}, {"x": value})
    mesh.routers["a"].stop()
    mesh.brokers["a"].stop()
    mesh.start_broker("a", persistent(mesh, "a"))
    mesh.client("a").publish("plant/state/x", "off", qos, retain=True)
    mesh.start_router("a")
    keep_talking(mesh, COMPARISON_S)
    assert state(mesh, "a") == state(mesh, "b") == {"x": "off"}


def test_a_large_retained_value_reaches_a_broker_that_has_forgotten_it(sites):
    mesh, value = sites("ab").start(), noise(5000000)
    set_everywhere(mesh, "a", {"x": value}, {"x": value})
    mesh.brokers["b"].kill()
    mesh.start_broker("b")
    wait_for(lambda: state(mesh, "b") == {"x": value}, "the value")
