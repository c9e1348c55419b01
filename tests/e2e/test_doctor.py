"""kbnctl doctor, with the token that a site really has. Its checks of brokers are tested with the router."""
import json
import re

import pytest

from clusters import Domains
from harness import free_port, run, wait_for
from monitors import StandIns, broker, mosquitto
from web import make_token

HOUR = {"interval_ms": 3600000}


def doctor(aggregator, *arguments, token, expect=0, **options):
    path = aggregator.mesh_path.with_name("site.token")
    path.write_text(token)
    done = run("kbnctl", "doctor", "--config", aggregator.mesh_path, "--broker", "a", "--token-file", path,
               "--format", "json", *arguments, expect=expect, **options)
    return "".join(map("{verdict} {check}: {text}\n".format_map, json.loads(done.stdout)["findings"]))


@pytest.fixture
def ops(start_aggregator):
    made = start_aggregator(broker("a", free_port(), peers="b") + broker("b", free_port()))
    made.mesh_path.write_text(f"[aggregator]\nurl = {made.url}\n" + made.mesh_path.read_text())
    return made


def test_a_site_with_only_a_monitor_is_checked_with_its_own_token(ops):
    token = make_token(ops, "a", "broker", brokers="a")
    assert "problem probes: a -> b is off the map" in doctor(ops, token=token, expect=1)
    ops.report("a", {"to": "b", "rtt_ms": 1}, **HOUR)
    assert re.fullmatch("ok token.*\nok clock.*\nok alerts.*\nok probes: a -> b is on the map\n",
                        doctor(ops, token=token))
    assert doctor(ops, token=ops.token).endswith("ok probes: the link to b is up\n")
    ops.report("a", {"to": "b", "state": "down"}, **HOUR)
    assert re.search("warning alerts: link-down fires.*\nproblem probes", doctor(ops, token=token, expect=1))
    ops.report("a", {"to": "b", "rtt_ms": 1}, interval_ms=10)
    wait_for(lambda: "broker-silent" in [each["rule"] for each in ops.alerts() if each["state"] == "firing"],
             "silence")
    assert "problem probes: this site does not report" in doctor(ops, token=token, expect=1)


def test_each_trouble_of_the_sites_router_is_named_with_its_cause(ops):
    ops.mesh_path.write_text(ops.mesh_path.read_text().replace(
        "[broker a]\n", f"[broker a]\nurl = mqtt://127.0.0.1:{free_port()}\ntopics = plant/#\n"))
    ops.report("a", {"to": "b", "rtt_ms": 1}, **HOUR)
    ops.request("POST", "/api/v1/routers", '<router broker="a" interval_ms="60000" missed="1" refused="1">'
                '<trouble name="missed" cause="one"/><trouble name="refused" cause="another"/></router>')
    found = doctor(ops, token=ops.token, expect=1)
    assert "warning router: refused: another\nwarning router: missed: one\n" in found


def test_a_wrong_token_or_clock_is_named(ops, tmp_path):
    ops.report("a", {"to": "b", "rtt_ms": 1}, **HOUR)
    others = make_token(ops, "b", "broker", brokers="b")
    assert "the token is another's" in doctor(ops, token=others, expect=1)
    assert f"problem token: {ops.url}: the token is unknown" in doctor(ops, token="wrong", expect=1)
    stand_ins = StandIns(tmp_path / "stand-ins")
    stand_ins.set("clock", "7230")
    assert "clock: this host is 2 h ahead of" in doctor(ops, token=ops.token, env=stand_ins.environment)


def test_a_site_with_a_router_passes_with_its_own_token(sites, start_aggregator):
    mesh = sites("ab")
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    mesh.aggregator.report("a", {"to": "b", "rtt_ms": 1}, **HOUR)
    token = make_token(mesh.aggregator, "site", "broker", brokers="a")
    findings = doctor(mesh.aggregator, "--url", mesh.aggregator.url, token=token)
    assert "ok probes: a -> b is on the map" in findings and "the router may write to kbn/in/a" in findings


def test_a_monitor_in_a_domain_is_checked_at_its_own_aggregator(spawn, tmp_path):
    (tmp_path / "up.token").write_text("unused")
    domains = Domains(spawn, tmp_path, "parent_token_file = up.token\n")
    port = free_port()
    mosquitto(spawn, tmp_path, f"listener {port} 127.0.0.1\nallow_anonymous true")
    domains.mesh = domains.mesh.replace("[broker a]\n", f"[broker a]\nurl = mqtt://127.0.0.1:{port}\n")
    domains.write()
    east = domains.east
    east.start()
    east.report("a", {"to": "b", "rtt_ms": 1}, **HOUR)
    findings = doctor(east, "--monitor-only", token=make_token(east, "a", "broker", brokers="a"))
    assert f"ok token: {east.url} gives" in findings and "a -> b is on the map" in findings
