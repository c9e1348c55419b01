"""The month's bytes on a link, wherever they are shown."""
from harness import wait_for
from lxml import html

MESH = "[broker a]\nhost = a.example\n[broker b]\nhost = b.example\n[link a -> b]\nmonthly_budget = 2MB\n"


def test_the_month_is_shown_everywhere_and_outlasts_a_crash(start_aggregator):
    aggregator = start_aggregator(MESH)
    aggregator.report("b", {"to": "a", "rtt_ms": 20, "probe_bytes": 500000}, run="2", seq=1)
    aggregator.report("a", {"to": "b", "probe_bytes": 2000000, "report_bytes": 40000}, run="1", seq=1)
    aggregator.process.kill()
    aggregator.start()
    link, = aggregator.get("/api/v1/network").xml.xpath("//link[@from = 'a']")
    assert (link.get("month_bytes"), link.get("month_probe_bytes")) == ("2540000", "2500000")
    metrics = aggregator.get("/metrics").text
    assert 'kbn_link_month_bytes{from="a",to="b",purpose="reports"} 40000\n' in metrics
    titles, row = aggregator.kbnctl("links", "--usage", "--from", "a").stdout.splitlines()
    assert titles.split() == ["FROM", "TO", "MONTH", "FORECAST", "BUDGET", "PROBES", "REPORTS"]
    assert row.split()[2:4] + row.split()[6:] == ["2.5", "MB", "2", "MB", "2.5", "MB", "40", "kB"]
    page = html.fromstring(aggregator.get("/link", from_="a", to="b", headers={"Accept": "text/html"}).body)
    assert page.xpath("string(//dt[. = 'Used this month']/../dd)") == "2.5 MB"
    alert, = wait_for(aggregator.alerts, "the alert")
    assert alert["rule"] == "link-budget" and alert["summary"].startswith("a to b has used 2.5 MB this month")

    limited = aggregator.kbnctl(*"token create delay --role viewer --metrics rtt_ms".split()).stdout.strip()
    for path in "/api/v1/network", "/metrics", "/link?from=a&to=b", "/api/v1/alerts":
        answer = aggregator.get(path, token=limited)
        assert answer.status == 200 and "month" not in answer.text and "budget" not in answer.text


def test_a_count_that_is_no_whole_number_of_bytes_is_refused(aggregator):
    for count in "-1", "1.5", "1e30", "many":
        answer = aggregator.post_report(f"<report broker='a'><link to='b' probe_bytes='{count}'/></report>")
        assert answer.status == 400 and "probe_bytes" in answer.text
