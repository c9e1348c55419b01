"""scripts/run, as a newcomer meets it."""
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, wait_for


def processes_that_use(folder):
    found = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if f"{folder}/kbn-demo-".encode() in command_line.read_bytes():
                found.append(command_line.parent.name)
        except OSError:
            pass
    return found


def test_one_cycle_shows_the_alert_and_the_reroute_although_its_port_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([ROOT / "scripts/run", "--once", "--port", str(port)], capture_output=True,
                              text=True, timeout=10 * PATIENCE, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"Portal +https://127.0.0.1:(\d+)/", done.stdout)[1]) != port
    during, after = done.stdout.split("ms slower.")[1].split("The link heals.")
    assert "slow-link firing" in during and "to paris: next london, was paris" in during
    assert re.search(r"Incident +\w+, \w+: The links? .*(dublin|paris).* been slow", during)
    assert "slow-link resolved" in after and "to paris: next paris, was london" in after
    delays = dict(re.findall(r"dublin to paris (.*): (\d+) ms", done.stdout))
    assert list(delays) == ["before the fault", "on the slow link", "on the detour", "after the fault"]
    assert int(delays["on the slow link"]) >= 150 and "0 repeated, 0 out of order" in after
    assert not processes_that_use(tmp_path) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending, exit_code", [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_process_outlives_the_demo(spawn, tmp_path, ending, exit_code):
    demo = spawn(["/usr/bin/python3", "-B", "-m", "demo", "--port", "0"],
                 env={**os.environ, "TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT / "scripts")})
    wait_for(lambda: "Sign in" in demo.output(), "the demo to start")
    assert len(processes_that_use(tmp_path)) >= 6
    demo.child.send_signal(ending)
    assert demo.child.wait(PATIENCE) == exit_code
    wait_for(lambda: not processes_that_use(tmp_path), "its programs to end")
