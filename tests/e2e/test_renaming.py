"""A site that is renamed keeps its history."""
import pytest
from harness import run

BEFORE = "[broker old]\nhost = a\npeers = hub\n[broker hub]\nhost = b\n"
AFTER = BEFORE.replace("[broker old]", "[broker new]\nformerly = old")


def test_history_goes_on_under_the_new_name_in_both_directions(start_aggregator):
    def round_trips(near, far, **query):
        answer = aggregator.get("/api/v1/history", from_=near, to=far, format="json", **query)
        return [sample["rtt_ms"] for sample in answer.json["samples"]]

    aggregator = start_aggregator(BEFORE)
    aggregator.report("old", {"to": "hub", "rtt_ms": 10})
    aggregator.report("hub", {"to": "old", "rtt_ms": 11})
    aggregator.mesh_path.write_text(aggregator.mesh_path.read_text().replace(BEFORE, AFTER))
    aggregator.process.reload()
    aggregator.process.wait_for_log("reloaded")
    aggregator.report("new", {"to": "hub", "rtt_ms": 20})
    aggregator.report("hub", {"to": "new", "rtt_ms": 21})
    assert (round_trips("new", "hub"), round_trips("hub", "new")) == ([10, 20], [11, 21])
    assert round_trips("new", "hub", step="3650d") == [15]
    assert aggregator.get("/api/v1/network").xml.xpath("//broker/@id") == ["hub", "new"]


@pytest.mark.parametrize("more, cause", [
    ("[broker old]\nhost = c\n", "there is still a [broker old]"),
    ("[broker other]\nhost = c\nformerly = old\n", '"new" has that earlier name too')])
def test_an_earlier_name_belongs_to_one_site(tmp_path, more, cause):
    (path := tmp_path / "mesh.conf").write_text(AFTER + more)
    result = run("kbnctl", "check", path, expect=2)
    assert cause in result.stdout + result.stderr
