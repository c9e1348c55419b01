"""What is installed works without the checkout, and what is shipped beside the programs agrees with them."""
import json
import os
import re
import subprocess
import urllib.parse

import jsonschema
import pytest
import yaml
from lxml import etree

from harness import BIN, PATIENCE, ROOT, assert_no_sanitizer_report, free_port, report, run, wait_for
from monitors import QUICK, broker
from test_notify import fetch

PACKAGING = ROOT / "packaging"
DAEMONS = "kbn-aggregator", "kbn-monitor", "kbn-router"
installed = pytest.mark.xdist_group("install")


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A folder with the packages, each unpacked into it."""
    folder = tmp_path_factory.mktemp("packages")
    output("cpack", "-B", folder, cwd=BIN.parent)
    for package in folder.glob("*.deb"):
        output("dpkg-deb", "--extract", package, folder)
    return folder


@installed
def test_cmake_installs_what_the_packages_hold_and_each_needs_only_its_own_libraries(root, tmp_path):
    output("cmake", "--install", BIN.parent, "--prefix", tmp_path)
    assert {path.relative_to(tmp_path) for path in tmp_path.rglob("*")} == {
        path.relative_to(root / "usr") for path in (root / "usr").rglob("*")}
    needs = {
        package.name.split("_")[0]: output("dpkg-deb", "--field", package, "Depends")
        for package in root.glob("*.deb")}
    assert set(needs) == {*DAEMONS, "kbnctl", "kbn-bench", "libkbn-client"}
    for library, user in ("libmicrohttpd", "kbn-aggregator"), ("libpcap", "kbn-monitor"):
        assert [name for name in (*DAEMONS, "libkbn-client") if library in needs[name]] == [user]
    assert not [name for name in needs if "libmosquitto" in needs[name]]


@installed
def test_the_tutorial_works_from_the_packages_with_the_checkout_gone(root, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("the tutorial's ports need a network namespace, and that needs root")
    blocks = re.findall(r"```sh\n(.*?)```", (root / "usr/share/doc/kbnctl/docs/tutorial.md").read_text(),
                        re.DOTALL)
    script = f"set -e\nip link set lo up\nmount -t tmpfs none '{ROOT}'\n" + "".join(blocks)
    shown = output("unshare", "--net", "--pid", "--kill-child", "--mount-proc", "bash", "-c", script,
                   cwd=tmp_path, env={"PATH": f"{root}/usr/bin:/usr/bin:/usr/sbin:/bin"},
                   timeout=3 * PATIENCE)
    steps = "in use.*dublin > paris > oslo", "door open", "<title>Overview", "fire in hall 2", "link-down"
    assert re.search("(?s)" + ".*".join([*steps, "fire in hall 2", " 0 down"]), shown), shown
    part_two = shown[shown.index("ARRIVES AS"):]
    steps = ("site/mill/telemetry/oven", "private at mill", "\nsite/mill/telemetry/oven 220 degrees\n",
             "cmd/crane lift\n", 'kbn/sites/east {"state":"reachable"')
    assert re.search("(?s)" + ".*".join(steps), part_two) and "flour" not in part_two, shown
    assert len((tmp_path / "company/mesh.conf").read_text().splitlines()) < 60
    for log in tmp_path.rglob("*.log"):
        assert_no_sanitizer_report(log.read_text(errors="replace"))


THREE_HOSTS = r"""
set -e
mount -t tmpfs none /run
ip link set lo up
ip link add lan up type bridge
ip address add 192.0.2.9/24 dev lan
mkdir ops && cd ops
kbnctl init --aggregator https://192.0.2.9:8460 dublin=192.0.2.1 paris=192.0.2.2 oslo=192.0.2.3
sed -i 's/^# url/url/; s/^# topics/topics/' mesh.conf
kbn-aggregator --config mesh.conf --local kbn-aggregator.local.conf 2> ../aggregator.log &
number=0
for site in dublin paris oslo; do
    ip netns add $site
    ip link add $site up master lan type veth peer name eth0 netns $site
    ip -n $site address add 192.0.2.$((++number))/24 dev eth0
    ip -n $site link set eth0 up
    ip -n $site link set lo up
    mkdir ../$site && cp -r mesh.conf $site.local.conf $site.keys ../$site
    # With no file of its own, Mosquitto listens only on loopback.
    ip netns exec $site mosquitto 2> ../$site/broker.log &
    for daemon in kbn-monitor kbn-router; do
        unit=$(cat "$PACKAGES/usr/lib/systemd/system/$daemon@.service")
        command=$(sed -n 's/^ExecStart=//p' <<< "$unit")
        options=$(sed -n 's/^Environment="KBN_OPTIONS=\(.*\)"/\1/p' <<< "$unit")
        command=${command/'$KBN_OPTIONS'/$options}
        command=${command/'${STATE_DIRECTORY}'/../$site/$daemon}
        command=${command//'/etc/kbn'/../$site}
        ip netns exec $site ${command//%i/$site} 2> ../$site/$daemon.log &
    done
done
all='count(//link[@kind = "broker" and @state = "up"] | //broker[@router = "up" and @service = "up"])'
until [[ $(kbnctl query "$all") == 9 ]]; do sleep 0.2; done
for site in dublin paris oslo; do
    ip netns exec $site mosquitto_pub -q 1 -r -t alarms/$site -m "from $site"
done
for site in dublin paris oslo; do
    echo $site has $(ip netns exec $site mosquitto_sub -t 'alarms/#' -C 3 | sort)
done
kill $(jobs -p)
wait
"""


@installed
def test_three_hosts_need_no_login_at_a_neighbour_and_no_edited_file_but_the_mesh_file(root, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("the hosts are network namespaces, and those need root")
    shown = output("unshare", "--net", "--pid", "--kill-child", "--mount-proc", "bash", "-c", THREE_HOSTS,
                   cwd=tmp_path, timeout=2 * PATIENCE,
                   env={"PATH": f"{root}/usr/bin:/usr/bin:/usr/sbin:/bin", "PACKAGES": str(root)})
    for site in "dublin", "paris", "oslo":
        assert f"{site} has from dublin from oslo from paris\n" in shown, shown
        assert "192.0.2." not in (tmp_path / site / "broker.log").read_text()
    assert "router of the neighbour" not in shown
    for log in tmp_path.rglob("*.log"):
        assert_no_sanitizer_report(log.read_text(errors="replace"))


@installed
@pytest.mark.parametrize("daemon", DAEMONS)
def test_a_unit_is_valid_and_hardened(root, tmp_path, daemon):
    (source,) = (root / "usr/lib/systemd/system").glob(f"{daemon}*")
    unit = tmp_path / source.name.replace("@", "@dublin")
    unit.write_text(source.read_text().replace("ExecStart=", f"ExecStart={root}/usr/bin/"))
    assert output("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit) == ""
    output("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    flags = re.findall(r"--[a-z-]+",
                       "".join(re.findall(r"(?m)^(?:ExecStart|Environment)=.*", unit.read_text())))
    assert flags and all(f"  {flag} " in run(daemon, "--help").stdout for flag in flags)


@installed
def test_manual_pages_have_no_fault_and_tell_of_options_and_settings(root):
    pages = {
        path.name: subprocess.run(["man", "--warnings", "-l", path], capture_output=True, text=True,
                                  check=True, env={
                                      "MANWIDTH": "100",
                                      "LC_ALL": "C.UTF-8",
                                      "PATH": "/usr/bin"})
        for path in (root / "usr/share/man").rglob("*.gz")}
    assert {name: page.stderr for name, page in pages.items() if page.stderr} == {}
    for name, words in [("kbnctl.1.gz", "--max-delay DURATION"), ("kbn-router.8.gz", "--watch-only"),
                        ("kbnctl.1.gz", "kbnctl rules backtest"),
                        ("kbn-mesh.5.gz", "probe_interval (default: 100ms)")]:
        assert words in pages[name].stdout


@pytest.mark.parametrize("line, want", [("kbnctl d", ["dead-letters", "drain", "doctor"]),
                                        ("kbnctl dead-letters r", ["resend"]),
                                        ("kbnctl --url U drain --li", ["--lift", "--list"]),
                                        ("kbnctl links --format j", ["json"]), ("kbnctl --token-file d", []),
                                        ("kbnctl user p", ["password"]), ("kbnctl token create d", []),
                                        ("kbnctl token create x --role o", ["operator"]),
                                        ("kbnctl rules backtest --sta", ["--start"]),
                                        ("kbn-router --w", ["--watch-only"])])
def test_completion(line, want):
    script = ('. "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _kbn "$2" "${@: -1}" "${@: -2:1}"; '
              'echo "${COMPREPLY[@]}"')
    assert output("bash", "-c", script, "-", PACKAGING / "completion.bash", *line.split(),
                  env={"PATH": f"{BIN}:/usr/bin:/bin"}).split() == want


def test_the_openapi_file_has_every_route_of_the_api_with_its_role_and_its_answer(aggregator):
    described = yaml.safe_load((PACKAGING / "openapi.yaml").read_text())
    with open("/usr/share/openapi-specification/schemas/v3.0/schema.json") as specification:
        jsonschema.validate(described, json.load(specification))
    paths = described["paths"]
    routes = {(each.get("method").lower(), each.get("path"), each.get("role"))
              for each in aggregator.get("/api/v1").xml}
    assert {(method, path, operation["x-role"])
            for path, item in paths.items() for method, operation in item.items()
            } == {route
                  for route in routes if re.match("/api/|/metrics|/healthz", route[1])}
    aggregator.report("a", {"to": "b", "rtt_ms": 1})
    values = {"from": "a", "to": "b", "xpath": "/", "when": "//link"}
    for path, item in paths.items():
        document = item.get("get", {"responses": {}})["responses"].get("200",
                                                                       {}).get("content",
                                                                               {}).get("application/xml")
        if document:
            query = {
                each["name"]: values[each["name"]]
                for each in item["get"]["parameters"] if each.get("name") in values}
            assert aggregator.get(path, **query).xml.tag == document["schema"]["xml"]["name"]


def test_the_schemas_take_what_the_programs_write_and_refuse_what_they_refuse(aggregator, monitor):
    reports, network = (etree.XMLSchema(file=str(PACKAGING / f"schemas/{name}.xsd"))
                        for name in ("report", "network"))
    mesh = QUICK + broker("a", free_port(), peers="b") + broker("b", free_port())
    first, _ = monitor("a", mesh), monitor("b", mesh)
    first.await_link("b")
    reports.assertValid(first.reports())
    assert aggregator.post_report(etree.tostring(first.reports())).status == 204
    aggregator.report("c", {
        "to": "a",
        "name": "lte",
        "state": "down",
        "x_depth": -1}, {
            "to": "::1",
            "kind": "client"})
    network.assertValid(aggregator.get("/api/v1/network").xml)
    for link in {
            "rtt_ms": 1}, {
                "to": "b",
                "loss_pct": 101}, {
                    "to": "b",
                    "state": "fine"}, {
                        "to": "b",
                        "rtt_ms": "x"}:
        assert not reports.validate(etree.fromstring(report("a", link)))
        assert aggregator.post_report(report("a", link)).status == 400


def test_the_dashboard_has_the_right_values_when_prometheus_scrapes_a_pair(start_aggregator, sites, spawn,
                                                                           tmp_path):
    pair, mesh, address = [start_aggregator(), start_aggregator()], sites("ab"), f"127.0.0.1:{free_port()}"
    mesh.aggregator = pair[0]
    mesh.start()
    measured = {"rtt_ms": 17, "loss_pct": 2, "jitter_ms": 1, "bandwidth_mbps": 8}
    for each in pair:
        each.report("a", {"to": "b", **measured}, {"to": "b", "name": "lte", "state": "down"},
                    {"to": "c", "state": "unknown", **measured}, interval_ms=3600000)
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [{
        "job_name": str(number), "scrape_interval": "200ms", "static_configs": [{"targets": [each.address]}],
        "authorization": {"credentials_file": str(each.token_path)}} for number, each in enumerate(pair)]}))
    spawn(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
           f"--web.listen-address={address}", "--scrape.discovery-reload-interval=100ms"], cwd=tmp_path)

    def ask(query):
        query = urllib.parse.quote(query.replace("$__rate_interval", "1m").replace("$broker", "a"))
        answer = fetch(f"http://{address}/api/v1/query?query={query}") or {}
        return [float(series["value"][1]) for series in answer.get("data", {}).get("result", [])]

    queries = {panel["title"]: panel["targets"][0]["expr"]
               for panel in json.loads((PACKAGING / "grafana.json").read_text())["panels"]}
    wait_for(lambda: len(ask(queries["Reports taken"])) == 2 and all(map(ask, queries.values())), "all")
    want = {"Alerts firing": [1], "Links not up": [2], "Brokers silent": [0], "Round trip": [0.017],
            "Aggregators that cannot store": [0], "Loss": [0.02], "Jitter": [0.001], "Bandwidth": [1e6]}
    assert {title: ask(queries[title]) for title in want} == want
