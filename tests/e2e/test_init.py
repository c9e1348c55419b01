"""kbnctl init."""
import os
import re

import pytest

from clusters import Domains, start_all
from harness import Aggregator, report, run, wait_for


def init(folder, *arguments, **options):
    return run("kbnctl", "init", *arguments, cwd=folder, **options)


def test_it_writes_a_mesh_and_tokens_that_a_new_aggregator_takes_and_later_adds_a_site(spawn, tmp_path):
    init(tmp_path, "dublin=mqtt://[::1]:1884", "Zürich, CH/1=127.0.0.1", "oslo=127.0.0.1", "--data", "made",
         "--aggregator", "http://127.0.0.1:8460")
    mesh, first = tmp_path / "mesh.conf", (tmp_path / "dublin.token").read_text()
    assert "each direction: 6." in run("kbnctl", "check", mesh).stdout
    assert (tmp_path / "dublin.token").stat().st_mode & 0o777 == 0o600

    def spawn_on_that_store(command, **options):
        (tmp_path / "made").rename(tmp_path / "ops/data")
        return spawn(command, **options)

    aggregator = Aggregator(spawn_on_that_store, tmp_path / "ops", mesh.read_text())
    mesh.write_text(mesh.read_text() + "[broker rome]\nhost = rome.example.org\n")
    assert "--token-file" in init(tmp_path, "--data", aggregator.data, expect=1).stderr
    init(tmp_path, "--url", aggregator.url, "--token-file", aggregator.token_path)
    assert (tmp_path / "dublin.token").read_text() == first
    for name, file in ("dublin", "dublin"), ("Zürich, CH/1", "Z%C3%BCrich%2C%20CH%2F1"), ("rome", "rome"):
        token = (tmp_path / f"{file}.token").read_text().strip()
        assert [aggregator.post_report(report(each), token=token).status
                for each in (name, "oslo")] == [204, 403]
    assert "exists" in init(tmp_path, "paris=h", expect=2).stderr


def test_it_makes_the_tokens_of_a_parent_and_of_its_domains(spawn, tmp_path):
    domains = Domains(spawn, tmp_path)
    for name in "east", "west":
        (tmp_path / f"{name}.conf").write_text(
            f"[aggregator]\ndomain = {name}\nparent_token_file = {name}.parent.token\n")
    init(tmp_path, "--data", "parent", env={"KBN_TOKEN": "left over", "KBN_URL": domains.parent.url})
    init(tmp_path, "--data", "east", "--local", "east.conf")
    start_all(domains.parent, domains.east, domains.west)
    init(tmp_path, "--url", domains.west.url, "--token-file", domains.west.token_path, "--local", "west.conf")
    assert [each["name"] for each in domains.east.get("/api/v1/tokens", format="json").json["tokens"]] == [
        "a", "admin", "b"]
    for name in "abcd":
        domains.monitor(name, "--token-file", tmp_path / f"{name}.monitor.token")
    token = (tmp_path / "a.token").read_text().strip()
    wait_for(lambda: "d" in domains.parent.routes("a", token=token), "a route across both domains")


@pytest.mark.parametrize("urls, listen", [
    ("http://[::1]:9000", "[::1]:9000"), ("http://[2001:db8::1]:9000", "[::]:9000"), ("https://ops", None),
    ("http://one:9000, http://two:9000", "0.0.0.0:9000"), ("http://one:9000, http://one:9001", None)])
def test_the_mesh_file_names_every_aggregator_and_listens_no_wider_than_needed(tmp_path, urls, listen):
    init(tmp_path, "a=h", "--aggregator", urls)
    lines = (tmp_path / "mesh.conf").read_text().splitlines()
    assert f"url = {urls}" in lines
    assert [line for line in lines if line.startswith("listen")] == ([f"listen = {listen}"] if listen else [])


def test_names_are_written_so_that_they_read_back(tmp_path):
    names = ["'q'", "\u201cq\u201d", "\u00a0q", "q\u00a0", "#q", "q -> r", "q\\"]
    said = init(tmp_path, *(f"{name}=h" for name in names)).stdout
    assert sorted(re.findall(r"(?m)^(.*): wrote .*\.token$", said)) == sorted(names)
    for name in names:
        run("kbn-monitor", "--config", "mesh.conf", "--broker", name, "--host-files", ".", "--check",
            cwd=tmp_path)


def test_a_site_that_gets_no_token_is_a_failure(tmp_path):
    assert "role admin has that name" in init(tmp_path, "a=h", "admin=h", expect=1).stderr
    assert "a.token is in the way" in init(tmp_path, "--data", "another", expect=1).stderr
    assert "without --aggregator" in init(tmp_path, "--aggregator", "http://ops", expect=2).stderr


def test_it_drops_no_history_that_the_aggregator_would_keep(start_aggregator, tmp_path):
    aggregator = start_aggregator("[aggregator]\nkeep_samples = 9000d\nkeep_summaries = 9000d\n")
    old = [report("a", {"to": "b", "rtt_ms": 1}, backlog="true",
                  time=f"2020-01-01T00:{at // 60:02}:{at % 60:02}Z") for at in range(3000)]
    assert aggregator.post_report(f"<reports>{''.join(old)}</reports>").status == 204
    assert aggregator.process.stop() == 0
    init(tmp_path, "a=h", "--data", aggregator.data)
    aggregator.start()
    day = {"start": "2020-01-01T00:00:00Z", "end": "2020-01-02T00:00:00Z"}
    assert len(aggregator.get("/api/v1/history", from_="a", to="b", **day).xml) == 3000


def test_what_root_writes_into_a_services_folder_belongs_to_that_service(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    for name in "first", "second":
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, 4321, 4321)
        (tmp_path / name / "link").symlink_to(tmp_path / "mesh.conf")
    init(tmp_path, "a=h", "--data", "first")
    restored = run("kbnctl", "restore", "--data", tmp_path / "second", tmp_path / "first/store.db")
    assert "--new-admin-token" in restored.stderr
    owners = [(tmp_path / name).stat().st_uid for name in ("first/store.db", "second/store.db", "mesh.conf")]
    assert owners == [4321, 4321, 0]


@pytest.mark.parametrize("arguments, words", [([], "name its brokers"), (["a=x y"], "a=x y"),
                                              (["a=h", "a=i"], '"a"'),
                                              (["a=h", "--aggregator", "ops"], "--aggregator")])
def test_a_wrong_argument_is_named_and_leaves_nothing_behind(tmp_path, arguments, words):
    assert words in init(tmp_path, *arguments, expect=2).stderr
    assert not list(tmp_path.iterdir())
