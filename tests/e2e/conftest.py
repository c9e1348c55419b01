import itertools
from pathlib import Path

import pytest

pytest.register_assert_rewrite("browsers", "harness", "losing", "subscribers")
from harness import PATIENCE, Aggregator, Process, assert_no_sanitizer_report, release_ports  # noqa: E402
from monitors import Monitor  # noqa: E402


@pytest.fixture(autouse=True)
def port_claims():
    yield
    release_ports()


@pytest.fixture
def spawn(tmp_path):
    """Starts daemons. Afterwards each of ours that still runs must end cleanly on SIGTERM."""
    started = []

    def start(command, prefix=(), **options):
        name = Path(command[0]).name
        log_path = tmp_path / f"{name}-{len(started)}.log"
        started.append((name, Process([*prefix, *command], log_path, **options)))
        return started[-1][1]

    yield start
    unclean = [name for name, process in reversed(started)
               if process.child.poll() is None and process.stop() != 0 and name.startswith("kbn-")]
    for name, process in started:
        print(f"---- {process.log_path}\n{process.log()[-4000:]}")
        assert_no_sanitizer_report(process.log())
    assert not unclean


@pytest.fixture
def start_aggregator(spawn, tmp_path):
    numbers = itertools.count()
    return lambda mesh="": Aggregator(spawn, tmp_path / f"aggregator-{next(numbers)}", mesh)


@pytest.fixture
def aggregator(start_aggregator):
    return start_aggregator()


@pytest.fixture
def monitor(spawn, tmp_path):
    return lambda *arguments, **options: Monitor(spawn, tmp_path, *arguments, **options)


@pytest.fixture
def sites(spawn, tmp_path):
    """Makes routers.Sites, or a subclass of it, from links such as "ab bc"."""
    from routers import Sites
    made = []

    def make(links, kind=Sites):
        made.append(kind(spawn, tmp_path, links))
        return made[-1]

    yield make
    for each in made:
        each.close()
    assert all(router.child.wait(PATIENCE) in (0, -9) for each in made for router in each.routers.values())


@pytest.fixture(scope="module")
def chromium():
    import browsers
    with browsers.chromium() as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    """A tab in Chromium that remembers nothing of other tests."""
    from browsers import Browser
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    chromium.get_log("browser")
    fresh = Browser(chromium)
    fresh.emulate()
    fresh.allow_script(True)
    return fresh


@pytest.fixture
def watched_sites(sites, start_aggregator):
    """Like `sites`, with an aggregator that has the stock rules."""
    def make(links):
        mesh = sites(links)
        mesh.aggregator = start_aggregator(mesh.mesh())
        return mesh
    return make
