"""kbnctl init."""
import os

import pytest

from harness import Aggregator, report, run


def init(folder, *arguments, **options):
    return run("kbnctl", "init", *arguments, cwd=folder, **options)


def test_it_writes_a_mesh_and_tokens_that_a_new_aggregator_takes_and_later_adds_a_site(spawn, tmp_path):
    init(tmp_path, "dublin=mqtt://[::1]:1884", "Zürich, CH/1=127.0.0.1", "oslo=127.0.0.1", "--data", "made")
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


def test_what_root_writes_into_a_services_folder_belongs_to_that_service(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    for name in "first", "second":
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, 4321, 4321)
        (tmp_path / name / "link").symlink_to(tmp_path / "mesh.conf")
    init(tmp_path, "a=h", "--data", "first")
    run("kbnctl", "restore", "--data", tmp_path / "second", tmp_path / "first/store.db")
    owners = [(tmp_path / name).stat().st_uid for name in ("first/store.db", "second/store.db", "mesh.conf")]
    assert owners == [4321, 4321, 0]


@pytest.mark.parametrize("arguments, words", [([], "name its brokers"), (["a=x y"], "a=x y"),
                                              (["a=h", "a=i"], '"a"'),
                                              (["a=h", "--aggregator", "ops"], "--aggregator")])
def test_a_wrong_argument_is_named_and_leaves_nothing_behind(tmp_path, arguments, words):
    assert words in init(tmp_path, *arguments, expect=2).stderr
    assert not list(tmp_path.iterdir())
