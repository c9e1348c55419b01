#!/usr/bin/python3
"""Every page of the portal at 16,000 links, beside one XSLT transform of the whole network document.

Usage: bench/portal.py     (about half a minute)
"""
import sys
import time
from typing import Any

from aggregator import Server, running, timed
from lab import Table

WHOLE_TABLE = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
<xsl:template match="/"><html><table><xsl:for-each select="/network/broker/link">
<tr><xsl:for-each select="@from|@to|@state|@rtt_ms|@jitter_ms|@loss_pct"><td><xsl:value-of select="."/></td>
</xsl:for-each></tr></xsl:for-each></table></html></xsl:template></xsl:stylesheet>"""


def fetch(server: Server, page: str) -> bytes:
    answer = server.ask(page)
    if answer.status != 200:
        sys.exit(f"{page} answers {answer.status}")
    return answer.read()


def spoil_cache(server: Server) -> None:
    """Any change of a setting ends every cached view."""
    if server.ask("/arrange", "change=up&position=1").status != 204:
        sys.exit("the overview cannot be saved")


def main() -> int:
    from lxml import etree  # type: ignore[import]
    transform: Any = etree.XSLT(etree.XML(WHOLE_TABLE))
    table = Table("Page", "Size", "Time", "Whole document", "Ratio", "Target")
    with running("kbn") as server:
        server.fill("--brokers", 1000, "--links", 16, "--rounds", 10)
        whole = etree.fromstring(fetch(server, "/api/v1/network"))
        whole_ms = timed(lambda: bytes(transform(whole)))
        near, far = whole[0][0].get("from"), whole[0][0].get("to")
        for broker in whole[:200]:
            server.report(broker.get("id"), "".join(
                f'<link to="{link.get("to")}" rtt_ms="{link.get("rtt_ms")}" state="{"up" if i else "down"}"/>'
                for i, link in enumerate(broker)))
        if server.ask("/api/v1/rules", "name=down&when=//link[@state='down']").status != 204:
            sys.exit("the rule was refused")
        time.sleep(3)  # for the routes to settle
        for page in ["/", "/map", f"/map?from={near}&to={whole[500].get('id')}", "/matrix", "/links",
                     "/links?sort=-rtt_ms&page=80", "/links?q=7", f"/link?from={near}&to={far}", "/brokers",
                     f"/broker?name={near}", "/alerts", "/overrides", "/act", "/routes", "/rules", "/rule",
                     "/rule?name=down", "/timeline", "/console", "/console?xpath=//link[@rtt_ms>100]",
                     "/arrange", "/portlets", "/accounts", "/profile"]:
            size = len(fetch(server, page))
            ms = timed(lambda: fetch(server, page), lambda: spoil_cache(server))
            table.row(size < 500_000 and whole_ms / ms >= 10, f"`{page}`", f"{size / 1000:.0f} kB",
                      f"{ms:.1f} ms", f"{whole_ms:.0f} ms", f"{whole_ms / ms:.1f}", "< 500 kB, ≥ 10")
        print()
        for what, page in [("An XPath that is not of a rule's usual shape", "/console?xpath=count(//link)"),
                           ("Trying a rule on history", "/rule?draft=on&when=//link[@rtt_ms>100]")]:
            ms = timed(lambda: fetch(server, f"{page}&run={time.time_ns()}"), lambda: spoil_cache(server))
            print(f"{what} reads the whole network, and misses the ratio: {ms:.0f} ms.")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
