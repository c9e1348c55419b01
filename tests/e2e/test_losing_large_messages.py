"""Large messages on links that are slow, drop out or change. bench/router.py has their times."""
import contextlib
import threading

import pytest
from harness import wait_for
from lab_sites import LabSites
from losing import Flow, assert_same, await_last, expect_all, noise, restart, slow

MB = 1000000


def line(sites, links, destination, *settings):
    mesh = sites(links, LabSites)
    mesh.topics = {name: "" for name in mesh.names if name != destination}
    mesh.shape(*settings)
    return mesh.start()


@pytest.mark.parametrize("links, origin, destination, sizes", [
    ("ab", "a", "b", [MB, 15 * MB]),
    slow("ab", "b", "a", [15 * MB, MB, 5 * MB]),
    slow("ab bc", "a", "c", [MB, 15 * MB]),
], ids=["one hop", "back", "transit"])
def test_large_messages_arrive_and_so_do_the_small_ones_behind_them(sites, links, origin, destination, sizes):
    mesh = line(sites, links, destination, "rate=30mbit", "delay=10ms")
    large, publisher = mesh.client(destination, "plant/large"), mesh.client(origin)
    flow = Flow(mesh.client(origin), mesh.client(destination, "plant/x"), per_second=10)
    for payload in (sent := [noise(size) for size in sizes]):
        publisher.publish("plant/large", payload)
        await_last(large, payload)
    flow.finish()
    assert_same(large.payloads(), sent)


@contextlib.contextmanager
def dropouts(mesh, near, far):
    """The link is cut for 1.5 s in every 10, for the first time after 4 s."""
    ending = threading.Event()

    def cut_and_heal():
        up_s = 4
        while not ending.wait(up_s):
            mesh.lab("cut", near, far)
            ending.wait(1.5)
            mesh.lab("heal", near, far)
            up_s = 8.5

    (thread := threading.Thread(target=cut_and_heal)).start()
    try:
        yield
    finally:
        ending.set()
        thread.join()


@pytest.mark.parametrize("links, origin, destination, cut", [
    ("ab", "a", "b", "ab"),
    slow("ab", "b", "a", "ba"),
    slow("ab bc", "a", "c", "ab"),
    slow("ab bc", "a", "c", "bc"),
])
def test_a_large_message_goes_on_after_each_dropout(sites, links, origin, destination, cut):
    mesh = line(sites, links, destination, "rate=2mbit", "delay=10ms")
    subscriber, payload = mesh.client(destination, "plant/#"), noise(3 * MB)
    with dropouts(mesh, *cut):
        mesh.client(origin).publish("plant/large", payload)
        expect_all(subscriber, [payload])
    # Headers take a tenth. Starting over just once would take a third.
    assert max(mesh.bytes_carried(*direction) for direction in mesh.directions()) < 1.4 * len(payload)


def send_half(mesh, near, far, payload):
    mesh.client("a").publish("plant/large", payload, 2)
    wait_for(lambda: mesh.bytes_carried(near, far) > len(payload) / 2, "half of the message to cross")


def test_a_large_message_goes_on_by_another_route(sites):
    mesh = line(sites, "ab bc ac", "c", "rate=10mbit", "delay=10ms")
    subscriber, payload = mesh.client("c", "plant/#"), noise(6 * MB)
    send_half(mesh, "a", "c", payload)
    mesh.lab("cut", "a", "c")
    expect_all(subscriber, [payload])
    assert mesh.bytes_carried("b", "c") < len(payload)


@pytest.mark.parametrize("victim, kill", [slow("a", True), slow("b", True), ("c", True), slow("a", False),
                                          slow("c", False)])
def test_a_large_message_arrives_once_though_a_router_ends_halfway(sites, victim, kill):
    mesh = line(sites, "ab bc", "c", "rate=10mbit", "delay=10ms")
    subscriber, payload = mesh.client("c", "plant/#"), noise(3 * MB)
    send_half(mesh, "b", "c", payload)
    restart(mesh, victim, kill)
    mesh.client("a").publish("plant/large", "end", 2)
    expect_all(subscriber, [payload, "end"])


def test_large_messages_from_two_origins_do_not_mix(sites):
    mesh = line(sites, "ab bc", "b", "rate=30mbit")
    subscriber, sent = mesh.client("b", "plant/#"), {"a": noise(4 * MB), "c": noise(4 * MB + 1)}
    for origin, payload in sent.items():
        mesh.client(origin).publish("plant/large", payload)
    wait_for(lambda: len(subscriber.messages) == 2, "both messages")
    assert_same(sorted(subscriber.payloads()), sorted(sent.values()))
