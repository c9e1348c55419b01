"""People and programs that read the aggregators all the while."""
import http.client
import itertools
import time

# Ranges are short, so that the answers do not grow with the run.
PAGES = ["/", "/map", "/matrix", "/links", "/link?from=a&to=b&range=3m", "/broker?name=c", "/alerts",
         "/routes?from=a", "/subscriptions", "/channels", "/timeline?range=3m", "/rules", "/metrics",
         "/api/v1/query?xpath=//link", "/api/v1/history?from=c&to=d&start={start}"]
EVENTS_PER_CONNECTION = 20


def browse(system, ending):
    """Returns how many pages it has read. Only the aggregator that is killed may fail to answer."""
    count = 0
    for path, aggregator in itertools.cycle(itertools.product(PAGES, system.aggregators.values())):
        if ending.wait(0.1):
            return count
        start = time.strftime("%FT%TZ", time.gmtime(time.time() - 180))
        try:
            answer = aggregator.get(path.format(start=start))
        except (OSError, http.client.HTTPException):
            if aggregator is system.survivor:
                raise
        else:
            assert answer.status == 200, f"{path}: {answer.status} {answer.text}"
            count += 1


def follow_events(aggregator, ending):
    """Hangs up and resumes, again and again. Returns how many it has read, at the first after the end."""
    seen, headers = set(), {}
    while True:
        events = aggregator.events(actions="true", headers=headers)
        for kind, identity, _ in itertools.islice(events, EVENTS_PER_CONNECTION):
            assert kind != "reset" and identity not in seen, f"events were missed or repeated at {identity}"
            seen.add(identity)
            headers = {"Last-Event-ID": identity}
            if ending.is_set():
                return len(seen)
