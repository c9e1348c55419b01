"""What the tests of lost messages share: numbered messages, backlogs, alerts and small disks."""
import base64
import contextlib
import json
import os
import random
import re
import subprocess
import threading
import time

import pytest
from bounds import HEAVY
from harness import wait_for
from packets import read_retained

# Mosquitto queues 1,000 messages for a client. A test that stays below that loses none to a busy machine.
GROUP = 500
DEFAULT_DEAD_AFTER = "[router]\n"


def slow(*values):
    """A case that only KBN_LARGE=1 runs."""
    return pytest.param(*values, marks=[HEAVY, pytest.mark.slow])


def numbered(count, word="message", size=0):
    """Payloads of which none is part of another, so that each can be found in a log."""
    return [f"<{word} {number:06}>".ljust(size, ".") for number in range(count)]


def noise(size):
    """Text that is the same in each run, and in which a part at the wrong place shows."""
    return base64.b85encode(random.Random(size).randbytes(size * 4 // 5 + 4)).decode()[:size]


def without_repeats(payloads):
    return list(dict.fromkeys(payloads))


def assert_same(got, sent):
    """Says how long lists differ, which pytest would take minutes for."""
    if got != sent:
        lost, first = set(sent) - set(got), without_repeats(got)
        late = sum(a != b for a, b in zip(first, (each for each in sent if each not in lost)))
        pytest.fail(f"of {len(sent)} messages, {len(lost)} are lost, {len(got) - len(first)} repeated, "
                    f"{late} out of place and {len(set(got) - set(sent))} were never sent; "
                    f"the first lost: {[each[:24] for each in sorted(lost)[:5]]}")


def await_count(count, target, what):
    """Waits for as long as count() keeps rising, so that the machine's speed does not matter."""
    while (reached := count()) < target:
        wait_for(lambda: count() > reached, f"{what}: {reached} of {target} have come")
        time.sleep(0.05)


def await_last(subscriber, last):
    """Returns all payloads, once this one has come. It waits for as long as others keep coming."""
    read, wanted = 0, last.encode()
    while True:
        wait_for(lambda: len(subscriber.messages) > read, f"{last[:24]!r}, after {read} messages")
        news = subscriber.messages[read:]
        if any(message.payload == wanted for message in news):
            return subscriber.payloads()
        read += len(news)


def expect_all(subscriber, sent, may_repeat=False):
    got = await_last(subscriber, sent[-1])
    assert_same(without_repeats(got) if may_repeat else got, sent)


def publish_all(client, topic, payloads, qos=1, **options):
    for payload in payloads[:-1]:
        client.paho.publish(topic, payload, qos, **options)
    client.publish(topic, payloads[-1], qos, **options)


def read_files(folder):
    """The bytes of each file that the router has not removed meanwhile."""
    contents = {}
    for parent, _, names in os.walk(folder):
        for name in sorted(names):
            with contextlib.suppress(FileNotFoundError), open(os.path.join(parent, name), "rb") as file:
                contents[file.name] = file.read()
    return contents


def find_in_log(mesh, name, text):
    """The file and the offset of a text in a router's log, or None."""
    return next(((path, content.index(text.encode()))
                 for path, content in read_files(mesh.data(name) / "log").items()
                 if text.encode() in content), None)


def fill_log(mesh, name, payloads, topic="plant/x", qos=1, group=GROUP, **options):
    """Publishes at a site, and returns once its router has written all to its log."""
    client = mesh.client(name)
    for start in range(0, len(payloads), group):
        publish_all(client, topic, part := payloads[start:start + group], qos, **options)
        wait_for(lambda: find_in_log(mesh, name, part[-1][:40]), f"{part[-1][:24]!r} in the log of {name}")
    client.close()


def flip_bit(path, offset):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 0x10]), offset)


def set_aside(mesh, name):
    path = mesh.data(name) / "set-aside.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [base64.b64decode(json.loads(line)["payload"]).decode() for line in lines]


def restart(mesh, name, kill=False):
    if kill:
        mesh.routers[name].kill()
    else:
        assert mesh.routers[name].stop() == 0
    return mesh.start_router(name)


def keep_talking(mesh, seconds):
    """That something does not happen shows only over a time. All sites exchange messages meanwhile."""
    clients = {name: mesh.client(name, "plant/talk") for name in mesh.names}
    end = time.monotonic() + seconds
    for last in iter(lambda: time.monotonic() > end, None):
        for name, speaker in clients.items():
            speaker.publish("plant/talk", word := f"{name} {time.monotonic()}")
            for listener in clients.values():
                listener.expect(word)
        if last:
            break
    for client in clients.values():
        client.close()


def alerts_on(mesh, name, *patterns):
    """The firing alerts on a site whose rule and summary have all the patterns."""
    return [alert for alert in mesh.aggregator.alerts()
            if alert["state"] == "firing" and alert.get("broker") == name
            and all(re.search(each, f"{alert['rule']}: {alert['summary']}", re.I) for each in patterns)]


def await_alert(mesh, name, *patterns, unless=lambda: False):
    """Waits for such an alert, or for the router to have coped."""
    try:
        wait_for(lambda: alerts_on(mesh, name, *patterns) or unless(), "an alert")
    except AssertionError:
        firing = [alert["summary"] for alert in mesh.aggregator.alerts() if alert["rule"] != "broker-silent"]
        pytest.fail(f"no alert on {name} says {patterns}; there are {firing}")


def retained_groups(count, size):
    """Retained values by the filter that finds them, in groups that one replay can hold."""
    return {f"plant/state/{start}/#": {f"plant/state/{start}/{number}": str(number).ljust(size, ".").encode()
                                       for number in range(start, min(start + GROUP, count))}
            for start in range(0, count, GROUP)}


def retain_through(mesh, origin, destination, groups):
    """Retains values while the routers run, each group once the one before has arrived."""
    client = mesh.client(origin)
    for topic_filter, values in groups.items():
        for topic, value in values.items():
            client.paho.publish(topic, value, 1, retain=True)
        await_retained(mesh, destination, {topic_filter: values})


def await_retained(mesh, name, groups):
    for topic_filter, values in groups.items():
        await_count(lambda: len(read_retained(mesh.ports[name], topic_filter).items() & values.items()),
                    len(values), f"the values of {topic_filter} at {name}")


class Flow(threading.Thread):
    """Numbered messages at a rate. It pauses when a group is under way, which only a busy machine causes."""

    def __init__(self, publisher, subscriber, per_second, qos=1, topic="plant/x"):
        super().__init__(daemon=True)
        self.publisher, self.subscriber, self.gap_s = publisher, subscriber, 1 / per_second
        self.qos, self.topic, self.sent, self.ending = qos, topic, [], threading.Event()
        self.start()

    def run(self):
        due = time.monotonic()
        while not self.ending.wait(due - time.monotonic()):
            due += self.gap_s
            if len(self.sent) < len(self.subscriber.messages) + GROUP:
                self.sent.append(f"<flow {len(self.sent):06}>")
                if self.publisher.paho.publish(self.topic, self.sent[-1], self.qos).rc:
                    return

    def advances(self, count=10):
        """Waits until a message that is published after this call has arrived."""
        wanted, arrived = len(self.sent) + count, self.subscriber.messages
        await_count(lambda: int(arrived[-1].payload[6:-1]) if arrived else -1, wanted, "the flow")

    def finish(self, may_repeat=False):
        self.ending.set()
        self.join()
        self.publisher.publish(self.topic, "end", self.qos)
        got = [each for each in await_last(self.subscriber, "end") if each.startswith("<flow")]
        assert_same(without_repeats(got) if may_repeat else got, self.sent)


class SmallDisk:
    """A tmpfs. `mounted` is false where this user may not mount one."""

    def __init__(self, path, megabytes):
        path.mkdir()
        self.path, self.filler = path, path / "filler"
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes * 1000}k", "kbn-test", path]
        self.mounted = subprocess.run(command, capture_output=True).returncode == 0

    def fill(self):
        assert self.mounted
        with contextlib.suppress(OSError), open(self.filler, "ab", buffering=0) as filler:
            while filler.write(bytes(1 << 20)):
                pass

    def free(self):
        self.filler.unlink()

    def close(self):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)


def put_on_small_disk(mesh, name, megabytes=20):
    disk = SmallDisk(mesh.folder / f"disk-{name}", megabytes)
    if not disk.mounted:
        pytest.skip("a small disk is a tmpfs, and mounting one needs root")
    mesh.data_folders[name] = disk.path / name
    mesh.closers.append(disk.close)
    return disk
