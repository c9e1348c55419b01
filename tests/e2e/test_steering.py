"""Real messages obey a drain and a pin."""
from harness import wait_for
from routers import Stream, Wire
from web import submit


class Tap:
    """Stands for a wire's socket, and keeps what is sent through it."""

    def __init__(self, sink, carried):
        self.sink, self.carried, self.shutdown = sink, carried, sink.shutdown

    def sendall(self, data):
        self.carried += data
        self.sink.sendall(data)


def tap(wire):
    carried = bytearray()

    def carry(source, sink, outbound):
        Wire.carry(wire, source, Tap(sink, carried) if outbound else sink, outbound)
    wire.carry = carry
    return carried


def test_messages_obey_a_drain_and_a_pin(sites, start_aggregator):
    mesh = sites("ab ac cb ad db")
    mesh.topics, mesh.has_readable_frames = {"a": "", "c": "", "d": ""}, True
    aggregator = mesh.aggregator = start_aggregator(mesh.mesh())
    delays = {"ab": 1000, "ac": 2000, "cb": 2000, "ad": 4000, "db": 4000}
    for near in mesh.names:
        aggregator.report(near, *({"to": link.replace(near, ""), "rtt_ms": ms}
                                  for link, ms in delays.items() if near in link), interval_ms=3600000)
    carried = {far: tap(mesh.wire("a", far)) for far in "bcd"}
    mesh.start().routers["a"].wait_for_log("following")
    subscriber, publisher = mesh.client("b", "plant/#"), mesh.client("a")
    stream = Stream(publisher, "plant/x")
    stream.reaches(subscriber)

    def ways_taken(label):
        """Returns the neighbours of a to which a message that is published now travels."""
        publisher.publish("plant/marked", label)
        subscriber.expect(label, "plant/marked")
        return [far for far in carried if label.encode() in carried[far]]

    def wait_for_way(far, label):
        tries = iter(range(10000))
        wait_for(lambda: ways_taken(f"<{label} {next(tries)}>") == [far], f"messages to go to {far}")
        assert [ways_taken(f"<still {label} {i}>") for i in range(5)] == [[far]] * 5
        stream.reaches(subscriber)

    wait_for_way("b", "direct")
    drain = submit(aggregator, "/api/v1/overrides", kind="drain", from_="a", to="b").xml
    wait_for_way("c", "drained")
    pin = submit(aggregator, "/api/v1/overrides", kind="pin", from_="a", to="b", next="d").xml
    wait_for_way("d", "pinned")
    for override in drain, pin:
        submit(aggregator, "/api/v1/overrides", "DELETE", id=override.get("id"),
               version=override.get("version"))
    wait_for_way("b", "lifted")
    got, sent = stream.finish(subscriber)
    assert got == sent
