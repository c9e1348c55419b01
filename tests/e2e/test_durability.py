"""What the aggregator has acknowledged outlives SIGKILL, a full disk and reloads."""
import http.client
import itertools
import os
import random
import resource
import signal
import threading
import time
from datetime import datetime

from harness import report, run, wait_for
from web import webhook

SLOW = "[rule slow]\nwhen = //link[@rtt_ms > 100]\nclear = @rtt_ms < 80\naction = avoid\n"
KILLS = int(os.environ.get("KBN_KILLS", 6))


def triangle(aggregator, a_to_c):
    aggregator.report("a", {"to": "b", "rtt_ms": 90}, {"to": "c", "rtt_ms": a_to_c})
    aggregator.report("b", {"to": "c", "rtt_ms": 90})


def history(aggregator, broker, to, **query):
    return aggregator.get("/api/v1/history", from_=broker, to=to, format="json", **query).json["samples"]


def test_alerts_routes_and_event_ids_outlive_sigkill(start_aggregator):
    aggregator = start_aggregator(SLOW)
    events = aggregator.events(broker="a")
    triangle(aggregator, 150)
    alert_event = next(event for event in events if event[0] == "alert")
    alerts, routes = aggregator.alerts(), aggregator.routes("a")
    assert [alert["state"] for alert in alerts] == ["firing"] and routes["c"]["next"] == "b"
    aggregator.process.kill()
    aggregator.start()
    assert (aggregator.alerts(), aggregator.routes("a")) == (alerts, routes)
    triangle(aggregator, 50)
    resumed = aggregator.events(headers={"Last-Event-ID": alert_event[1]})
    kind, _, resolved = next(event for event in resumed if event[0] != "reroute")
    assert (kind, resolved["state"], resolved["id"]) == ("alert", "resolved", alerts[0]["id"])
    assert resolved["since"] == alerts[0]["since"]


class Sender(threading.Thread):
    """Reports as a monitor does: the same report again until it is acknowledged. Every other one breaches."""

    LINKS = 40

    def __init__(self, aggregator, name):
        super().__init__(daemon=True)
        self.aggregator, self.name, self.acknowledged, self.done = aggregator, name, 0, threading.Event()
        self.start()

    def run(self):
        while not self.done.is_set():
            seq = self.acknowledged
            links = [{"to": "watched", "kind": "client", "rtt_ms": 150 if seq % 2 == 0 else 50, "x_seq": seq}]
            links += [{"to": f"c{i}", "kind": "client", "rtt_ms": seq % 7} for i in range(self.LINKS)]
            try:
                answer = self.aggregator.post_report(report(self.name, *links, run="r", seq=seq))
                self.acknowledged += answer.status == 204
            except (OSError, http.client.HTTPException):
                self.done.wait(0.02)

    def finish(self):
        """Ends on an acknowledged report, so that nothing is in doubt."""
        count = self.acknowledged
        wait_for(lambda: self.acknowledged > count, "one more report")
        self.done.set()
        self.join()


def test_sigkills_under_load_lose_no_report_alert_or_event(start_aggregator):
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n" + SLOW)
    events = aggregator.events()
    aggregator.report("first", {"to": "x", "kind": "client", "rtt_ms": 500})
    _, first_id, _ = next(events)
    senders = [Sender(aggregator, f"s{i}") for i in range(4)]
    seed = random.randrange(10**6)
    print("seed", seed)
    chance = random.Random(seed)
    for _ in range(KILLS):
        goal = sum(sender.acknowledged for sender in senders) + chance.randrange(1, 250)
        wait_for(lambda: sum(sender.acknowledged for sender in senders) >= goal, "more reports")
        aggregator.process.kill()
        aggregator.start()
    for sender in senders:
        sender.finish()

    told = {sender.name: [] for sender in senders}
    resumed = aggregator.events(headers={"Last-Event-ID": first_id})
    for kind, _, alert in itertools.islice(resumed, sum(sender.acknowledged for sender in senders)):
        assert kind == "alert"
        told[alert["from"]].append((alert["id"], alert["state"]))
    firing = {alert["from"] for alert in aggregator.alerts()}
    for sender in senders:
        count = sender.acknowledged
        samples = history(aggregator, sender.name, "watched", kind="client")
        assert [sample["x_seq"] for sample in samples] == list(range(count))
        alert_id = told[sender.name][0][0]
        assert told[sender.name] == [(alert_id, ("firing", "resolved")[seq % 2]) for seq in range(count)]
        assert (sender.name in firing) == (count % 2 == 1)


def limit_files(aggregator, size):
    resource.prlimit(aggregator.process.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_gives_503_while_reads_go_on_and_then_recovers(aggregator):
    def send(seq):
        return aggregator.post_report(
            report("a", {
                "to": "b",
                "x_seq": seq}, run="r", seq=seq, interval_ms=700))

    def seconds_unheard():
        times = aggregator.get("/api/v1/network").xml.xpath("@time | broker[@id = 'a']/@reported")
        return (datetime.fromisoformat(times[0]) - datetime.fromisoformat(times[1])).total_seconds()

    assert send(0).status == 204
    limit_files(aggregator, (aggregator.data / "store.db-wal").stat().st_size + 50000)
    refused, answer = next((seq, answer) for seq in range(1, 5000) if (answer := send(seq)).status != 204)
    assert answer.status == 503 and int(answer.headers["Retry-After"]) >= 1
    assert "store.db" in answer.text
    assert len(history(aggregator, "a", "b")) >= refused
    assert aggregator.get("/api/v1/network").xml.xpath("//link/@to") == ["b"]
    wait_for(lambda: seconds_unheard() > 3, "three reports to be overdue")
    assert {alert["rule"] for alert in aggregator.alerts()} <= {"store-failing"}, "a has time to send again"
    limit_files(aggregator, resource.RLIM_INFINITY)
    wait_for(lambda: send(refused).status == 204, "the store to work again")
    aggregator.process.kill()
    aggregator.start()
    assert [sample["x_seq"] for sample in history(aggregator, "a", "b")] == list(range(refused + 1))


def report_of_a(seq, state, **attributes):
    return report("a", {"to": "b", "rtt_ms": 10}, {"to": "c", "rtt_ms": 10, "state": state, "x_seq": seq},
                  run="r", seq=seq, interval_ms=3600000, **attributes)


def fill_the_disk_and_cut_a_link(aggregator):
    aggregator.report("b", {"to": "c", "rtt_ms": 10}, interval_ms=3600000)
    assert aggregator.post_report(report_of_a(0, "up")).status == 204
    assert aggregator.routes("a")["c"]["next"] == "c"
    limit_files(aggregator, 4096)
    assert aggregator.post_report(report_of_a(1, "up")).status == 503
    assert aggregator.post_report(report_of_a(2, "down")).status == 503


def test_with_a_full_disk_it_tells_of_that_and_of_a_cut_and_moves_routes(start_aggregator):
    def told():
        return {(alert["labels"]["alertname"], alert["status"])
                for _, message in hook.taken for alert in message["alerts"]}

    with webhook() as hook:
        aggregator = start_aggregator(f"[notify]\nwebhook = {hook.url}/\n")
        events = aggregator.events(broker="a")
        fill_the_disk_and_cut_a_link(aggregator)
        assert aggregator.routes("a")["c"]["next"] == "b"
        assert any(kind == "reroute" and data["changes"][0]["next"] == "b" and data["changes"][0]["to"] == "c"
                   for kind, _, data in events)
        wait_for(lambda: told() == {("store-failing", "firing"), ("link-down", "firing")}, "both alerts")
        health = aggregator.get("/healthz", format="json")
        assert health.status == 503 and '"message":"the store cannot write"' in health.text
        assert aggregator.post_report(report_of_a(3, "down")).status == 503

        limit_files(aggregator, resource.RLIM_INFINITY)
        wait_for(lambda: ("store-failing", "resolved") in told(), "the store to work again")
    assert aggregator.get("/healthz").status == 200
    for seq, state in (1, "up"), (2, "down"), (3, "down"):
        assert aggregator.post_report(report_of_a(seq, state)).status == 204
    aggregator.process.kill()
    aggregator.start()
    assert [sample["x_seq"] for sample in history(aggregator, "a", "c")] == [0, 1, 2, 3]
    assert [alert["rule"] for alert in aggregator.alerts()] == ["link-down"]
    assert aggregator.routes("a")["c"]["next"] == "b"


def test_the_id_of_an_event_that_was_never_stored_resumes_a_stream_only_until_a_restart(start_aggregator):
    aggregator = start_aggregator()
    events = aggregator.events(broker="a")
    fill_the_disk_and_cut_a_link(aggregator)
    resume = {"Last-Event-ID": next(id for kind, id, _ in events if kind == "alert")}
    assert next(aggregator.events(broker="a", headers=resume))[0] == "reroute"
    aggregator.process.kill()
    aggregator.start()
    for seq in range(2, 12):
        assert aggregator.post_report(report_of_a(seq, ("down", "up")[seq % 2])).status == 204
    assert next(aggregator.events(broker="a", headers=resume))[0] == "reset"


def test_a_reload_keeps_timers_and_a_bad_file_keeps_the_old_rules(start_aggregator):
    aggregator = start_aggregator(SLOW + "for = 1h\n")
    triangle(aggregator, 150)
    pending = aggregator.alerts()
    assert [alert["state"] for alert in pending] == ["pending"]
    aggregator.process.reload()
    aggregator.process.wait_for_log("reloaded")
    aggregator.mesh_path.write_text("\n[rule slow]\nwhen = //link[rtt_ms > 100]\n")
    aggregator.process.reload()
    aggregator.process.wait_for_log(r"mesh.conf:3: .*write @rtt_ms")
    assert aggregator.alerts() == pending
    triangle(aggregator, 50)
    assert aggregator.alerts() == []


def test_a_rule_that_never_ends_is_stopped_and_harms_no_other(start_aggregator):
    endless = "//link[count(//link[count(//link[count(//link[@rtt_ms > 0]) > 0]) > 0]) > 0]"
    aggregator = start_aggregator(
        f"[rule endless]\nwhen = {endless}\n[rule many]\nwhen = count(//link) > 99\n")
    aggregator.report("a", *({"to": f"n{i}", "rtt_ms": 1} for i in range(300)))
    aggregator.process.wait_for_log('"endless" does not run: it is too slow')
    wait_for(lambda: [alert["rule"] for alert in aggregator.alerts()] == ["many"], "the other rule")
    answer = aggregator.get("/api/v1/query", xpath=endless)
    assert answer.status == 400 and "too slow" in answer.text


def test_a_pause_of_the_aggregator_silences_only_those_who_then_stay_away(aggregator):
    events = aggregator.events()
    for broker in ("alive", "dead"):
        aggregator.report(broker, interval_ms=800)
    status = '<router broker="alive" interval_ms="500"/>'
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    aggregator.process.child.send_signal(signal.SIGSTOP)
    time.sleep(4)  # the pause itself, beyond every deadline
    waiting = [http.client.HTTPConnection(aggregator.address) for _ in range(2)]
    for connection, path, body in zip(waiting, ("reports", "routers"),
                                      (report("alive"), '<router broker="alive" interval_ms="60000"/>')):
        connection.request("POST", f"/api/v1/{path}", body, {"Authorization": f"Bearer {aggregator.token}"})
    aggregator.process.child.send_signal(signal.SIGCONT)
    assert [connection.getresponse().status for connection in waiting] == [204, 204]
    _, _, first = next(events)
    assert (first["rule"], first["broker"]) == ("broker-silent", "dead")
    assert [alert["broker"] for alert in aggregator.alerts()] == ["dead"]


def test_a_wrong_clock_is_corrected_in_history(aggregator):
    body = report("a", {"to": "b", "rtt_ms": 1}, time="2001-01-01T00:00:00Z")
    assert aggregator.post_report(body, headers={"Date": "Mon, 01 Jan 2001 00:00:10 GMT"}).status == 204
    assert len(history(aggregator, "a", "b")) == 1
    assert aggregator.get("/api/v1/network").xml.xpath("number(//broker/@clock_offset_ms)") < -10**11


def test_a_second_aggregator_on_one_folder_is_refused(aggregator):
    done = run("kbn-aggregator", "--data", aggregator.data, "--listen", "127.0.0.1:1", expect=1)
    assert str(aggregator.data) in done.stderr
