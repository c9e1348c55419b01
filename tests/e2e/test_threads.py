"""Keeps all threads of a program busy at once. scripts/races runs these under ThreadSanitizer."""
import itertools
import string
from concurrent.futures import ThreadPoolExecutor, wait

from harness import BIN, report, wait_for
from web import Visitor, page, submit

# Enough reports that the journal is sealed under its readers.
TURNS, BATCH = 5, 50


def test_the_library_is_read_from_many_threads_while_routes_change(aggregator, spawn):
    aggregator.report("c", {"to": "b", "rtt_ms": 1}, interval_ms=3600000)
    readers = spawn([BIN.parent / "tests/route-readers", aggregator.url, aggregator.token_path])
    hops = itertools.cycle("bc")

    def change_the_route():
        aggregator.report("a", {"to": next(hops), "rtt_ms": 1}, interval_ms=3600000)
        return readers.child.poll() is not None

    wait_for(change_the_route, "each thread to have seen the changes")
    assert readers.child.returncode == 0


def test_the_aggregator_stores_plans_reads_and_reloads_at_once(start_aggregator):
    aggregator = start_aggregator("[aggregator]\nmax_disk = 4MB\n")

    def send_reports(turn):
        links = [{"to": far, "rtt_ms": 200 * (turn % 2)} for far in string.ascii_lowercase[1:]]
        batch = [report("a", *links, interval_ms=3600000)] * BATCH
        assert aggregator.post_report(f"<reports>{''.join(batch)}</reports>").status == 204

    def reload(turn):
        aggregator.mesh_path.write_text(f"[aggregator]\nmax_disk = {4 + turn % 2}MB\n"
                                        f"[rule slow]\nwhen = //link[@rtt_ms > {100 + turn}]\n")
        before = aggregator.process.log().count("reloaded")
        aggregator.process.reload()
        wait_for(lambda: aggregator.process.log().count("reloaded") > before, "the reload")

    def read_history(turn):
        assert aggregator.get("/api/v1/history", from_="a", to="z", format="json").json["samples"]

    def read_pages(turn):
        page(aggregator, "/link", from_="a", to="z")
        page(aggregator, "/timeline")
        page(aggregator, "/availability")

    def backtest(turn):
        assert int(aggregator.get("/api/v1/backtest", when="//link[@rtt_ms > 100]").xml.get("samples")) > 0

    def come_and_go(turn):
        submit(aggregator, "/api/v1/users", name=f"user-{turn}", role="viewer", password="a long password")
        assert Visitor(aggregator).sign_in(name=f"user-{turn}", password="a long password").status == 303
        submit(aggregator, "/api/v1/users", "DELETE", name=f"user-{turn}")

    send_reports(0)
    jobs = [reload, read_history, read_history, read_pages, backtest, backtest, come_and_go]
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(lambda job: [job(turn) for turn in range(TURNS)], job) for job in jobs]
        for batches in itertools.count(2):
            send_reports(batches)
            if batches >= 2 * TURNS and not wait(running, 0.05).not_done:
                break
    for each in running:
        each.result()
    samples = aggregator.get("/api/v1/history", from_="a", to="z", format="json").json["samples"]
    assert len(samples) == batches * BATCH
