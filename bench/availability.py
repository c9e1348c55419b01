#!/usr/bin/python3
"""How long a report on availability takes, over a month of 200 noisy links, and what its rollups cost.

Usage: bench/availability.py [SECONDS]     (between a site's reports; default: 30, which takes a minute)
"""
import json
import random
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone

from aggregator import Server, running, timed
from lab import Table, wait_for

SITES, LINKS, DAYS = 50, 4, 31
REPORTS_PER_REQUEST, OUTAGE_SECONDS = 2000, 300


def written(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def links_of(site: int, chance: random.Random, are_down: bool = False) -> str:
    """Round trips spread by a fifth of their median, which fills far more bins than a real line does."""
    ends = [(site + step) % SITES for step in (1, -1, 7, -7)]
    return "".join(f'<link to="s{end}" state="down"/>' if are_down else
                   f'<link to="s{end}" rtt_ms="{(5 + site + end) * chance.lognormvariate(0, 0.2):.3f}" '
                   f'loss_pct="{int(chance.expovariate(2))}"/>' for end in ends)


def fill(server: Server, first: int, interval: int) -> None:
    """Each link has about one outage a day, and each site falls silent about once a week."""
    chance = random.Random(1)
    bodies = [[links_of(site, chance) for _ in range(997)] for site in range(SITES)]
    steps = range(first, first + DAYS * 86400, interval)
    for at in range(0, len(steps), REPORTS_PER_REQUEST):
        times = [(seconds, written(seconds)) for seconds in steps[at:at + REPORTS_PER_REQUEST]]
        for site in range(SITES):
            down, reports = links_of(site, chance, are_down=True), []
            for seconds, text in times:
                period = seconds // OUTAGE_SECONDS + 37 * site
                if period % 2003:
                    links = chance.choice(bodies[site]) if period % 283 else down
                    reports.append(f'<report broker="s{site}" time="{text}" interval_ms="{interval}000" '
                                   f'backlog="true">{links}</report>')
            body = f"<reports>{''.join(reports)}</reports>"
            if not wait_for(lambda: server.ask("/api/v1/reports", body).status == 204, 60):
                sys.exit(f"reports were refused:\n{server.program.log()}")


def stored_bytes(server: Server, table: str) -> int:
    with closing(sqlite3.connect(f"file:{server.data}/store.db?mode=ro", uri=True)) as store:
        (size,), = store.execute("SELECT sum(pgsize) FROM dbstat WHERE name LIKE ?", [f"{table}%"])
    return int(size)


def longest_wait_ms(server: Server, path: str) -> float:
    """Of a request that the event loop answers, while the query runs."""
    longest = 0.0
    with ThreadPoolExecutor() as pool:
        query = pool.submit(lambda: server.ask(path).read())
        while not query.done():
            start = time.perf_counter()
            server.ask("/healthz").read()
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.002)
    return longest * 1000


def main() -> int:
    if len(sys.argv) > 2 or not all(word.isdigit() and int(word) for word in sys.argv[1:]):
        sys.exit(__doc__)
    interval = int(sys.argv[1]) if sys.argv[1:] else 30
    table = Table("Figure", "KBN", "Target")
    with running("kbn") as server:
        first = int(time.time()) - DAYS * 86400
        fill(server, first, interval)
        time.sleep(5)  # for the sealing and the retention to catch up
        month = f"start={written(first + 4321)}&end={written(first + DAYS * 86400 - 4321)}"
        links = json.load(server.ask(f"/api/v1/availability?{month}&format=json"))["links"]
        if len(links) != SITES * LINKS or not all(99 < link["up_pct"] < 100 for link in links):
            sys.exit(f"the answer is wrong: {links[:3]}")
        for what, path in [("A month of 200 links", f"/api/v1/availability?{month}"),
                           ("The same in groups", f"/api/v1/availability?{month}&by=from"),
                           ("The same as a page", f"/availability?{month}")]:
            took = timed(lambda: server.ask(path).read())
            table.row(took <= 2000, what, f"{took:,.0f} ms", "≤ 2 s")
        table.note("The longest wait of another request meanwhile",
                   f"{longest_wait_ms(server, f'/api/v1/availability?{month}'):.1f} ms", "none")
        table.note("Rollups on disk, for a link and a day",
                   f"{stored_bytes(server, 'rollups') / (SITES * LINKS * DAYS) / 1000:.1f} kB", "none")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
