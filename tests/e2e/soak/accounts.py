"""What became of each message and retained value, and which fault, if any, excuses that."""
import bisect
import collections
import itertools

from packets import read_retained
from soak import faults
from soak.traffic import WANTED

BROKEN_PROMISES = ["lost", "out of order", "repeated without cause", "not asked for"]
EXCUSED = ["lost with its only copy", "lost at QoS 0 beside a broker", "repeated after a fault"]
# How long a router or a client may need to connect again after a fault, or be stalled before it.
RECONNECT_S = 6
# These make a router or its broker forget what the other has been told, which even QoS 2 cannot survive.
FORGETTING = [faults.crash_back, faults.restore_folder, faults.delete_folder]


def account(expected, arrivals, may_repeat, excuse_for_loss=lambda number, after, before: None):
    """What became of the numbers of one flow. `may_repeat` gets a number and the time that it came again.
    `excuse_for_loss` gets a number, and the times at which those on either side of it came."""
    counts, first, latest = collections.Counter(due=len(expected), received=len(arrivals)), {}, -1
    wrong, due = [], set(expected)

    def note(number, verdict):
        counts[verdict] += 1
        if verdict in BROKEN_PROMISES:
            wrong.append((number, verdict))

    def repeats_a_loss(number, arrived):
        """One fault has lost the first copy in its place, and another has brought the message again."""
        after = max((time for other, time in first.items() if other < number), default=0)
        before = min(time for other, time in first.items() if other > number)
        return may_repeat(number, arrived) and excuse_for_loss(number, after, before)

    for number, arrived in arrivals:
        if number not in due:
            note(number, "not asked for")
        elif number in first:
            excused = may_repeat(number, arrived)
            note(number, "repeated after a fault" if excused else "repeated without cause")
        else:
            if number < latest:
                note(number, "repeated after a fault" if repeats_a_loss(number, arrived) else "out of order")
            latest, first[number] = max(latest, number), arrived
    seen = sorted(first)
    times = [0, *(first[number] for number in seen), float("inf")]
    for number in sorted(due - set(first)):
        place = bisect.bisect(seen, number)
        note(number, excuse_for_loss(number, times[place], times[place + 1]) or "lost")
    return counts, wrong


def flows(stations):
    """MQTT keeps the order only within a QoS."""
    return itertools.product(stations.values(), stations.values(), WANTED, range(3))


class Judge:
    """Knows the faults that were made, and the messages whose records they destroyed or brought back."""

    def __init__(self, system, made):
        self.system, self.stations = system, system.stations
        self.breaks = [(fault, began, ended) for fault, began, ended in made if faults.breaks_session(fault)]
        self.full_disks = [each for each in made if each[0].kind is faults.fill_disk]
        self.forwarded = {(origin, number) for station in self.stations.values()
                          for (origin, _, _), arrivals in station.arrivals.items() if origin != station.name
                          for number, _ in arrivals}

    def broke(self, site, since, until, kinds=None):
        return any(fault.target[1] == site and since < ended and began < until
                   for fault, began, ended in self.breaks if not kinds or fault.kind in kinds)

    def had_full_disk(self, site, since, until):
        """Or had it a moment later, when a router that was behind came to the message."""
        return any(fault.target[1] == site and since < ended + RECONNECT_S and began < until + RECONNECT_S
                   for fault, began, ended in self.full_disks)

    def crashed(self, site, since, until):
        """Whether the site's broker forgot some of that time."""
        return any(since < back and saved < until for saved, back in self.system.forgotten[site])

    def may_repeat(self, origin, target, qos, number, arrived):
        if (origin.name, number) in self.system.brought_back:
            return True
        kinds, sent = FORGETTING if qos == 2 else None, origin.sent[number][0]
        return any(self.broke(site, sent, arrived, kinds) for site in (origin.name, target.name))

    def excuse_for_loss(self, origin, target, way, qos, number, after, before):
        began, ended = origin.sent[number]
        # If any other site has it, then the origin's router has acknowledged it.
        taken = (origin.name, number) in self.forwarded
        in_log = origin is not target or way == "filter"
        if in_log and (origin.name, number) in self.system.destroyed:
            return "lost with its only copy"
        if not taken and self.crashed(origin.name, began, ended):
            return "lost with its only copy"
        if self.crashed(target.name, max(began, after), before):
            return "lost with its only copy"
        # A broker keeps no message of QoS 0 for a client that is away, or that has no room for it.
        if qos == 0 and in_log and not taken and self.had_full_disk(origin.name, began, ended):
            return "lost at QoS 0 beside a broker"
        if qos == 0 and (not taken and self.broke(origin.name, began - RECONNECT_S, ended + RECONNECT_S)
                         or self.broke(target.name, max(began, after) - RECONNECT_S, before)):
            return "lost at QoS 0 beside a broker"
        return None

    def messages(self):
        """Returns a summary, and the broken promises."""
        totals, failures = collections.Counter(), []
        for origin, target, way, qos in flows(self.stations):
            counts, wrong = account(origin.numbers(way, qos), target.arrivals[origin.name, way, qos],
                                    lambda *repeat: self.may_repeat(origin, target, qos, *repeat),
                                    lambda *loss: self.excuse_for_loss(origin, target, way, qos, *loss))
            totals.update(counts)
            if wrong:
                some = ", ".join(f"{number} of {origin.sent[number][0] - self.system.zero:.1f} s: {verdict}"
                                 for number, verdict in wrong[:3])
                failures.append(f"{origin.name} to {target.name} by {way} at QoS {qos}, {len(wrong)}: {some}")
        failures += [f"garbled at {name}: {station.garbled}" for name, station in self.stations.items()
                     if station.garbled]
        sent = sum(len(station.sent) for station in self.stations.values())
        names = ["due", "received", *EXCUSED, *BROKEN_PROMISES]
        return f"messages: {sent} sent; " + ", ".join(f"{totals[name]} {name}" for name in names), failures

    def retained_values(self):
        """Returns how the sites differ from each other, or from what a value's only author has set last."""
        held = {name: read_retained(self.system.mesh.ports[name], "plant/state/#") for name in self.stations}
        latest = {topic: value for name, station in self.stations.items()
                  for topic, (value, when) in station.retained.items()
                  if not self.crashed(name, when - 1, when)}
        failures = []
        for topic in sorted(set(latest).union(*held.values())):
            values = {name: each.get(topic, b"") for name, each in held.items()}
            if set(values.values()) != {latest.get(topic, values["a"])}:
                failures.append(f"{topic} is {values}, and was last set to {latest.get(topic)}")
        return failures
