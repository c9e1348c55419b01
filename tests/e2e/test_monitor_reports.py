"""Reports reach every aggregator, through its absence and the monitor's own restart."""
import http.server
import threading

import pytest
from lxml import etree

from harness import BIN, free_port, wait_for
from monitors import QUICK, broker, self_signed


class Recorder(http.server.HTTPServer):
    """Stands where an aggregator would, to see the order of what is sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
            kept = self.server.taken if status == 204 and self.headers["Date"] else self.server.refused
            kept.extend(etree.fromstring(body).iter("report"))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(self.server.answer)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.status, self.answer, self.taken, self.refused = 204, b"", [], []
        self.url = f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def recorder():
    with Recorder() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def pair():
    return broker("a", free_port(), peers="b") + broker("b", free_port())


def test_history_is_whole_after_an_outage_and_a_crash(monitor, aggregator, recorder, tmp_path):
    brokers = pair()
    mesh = f"[aggregator]\nurl = {aggregator.url}, {recorder.url}\n{QUICK}{brokers}"
    arguments = ["--token-file", aggregator.token_path, "--data", tmp_path / "data"]
    monitor("b", QUICK + brokers)
    near = monitor("a", mesh, *arguments)
    wait_for(lambda: aggregator.get("/api/v1/network").xml.xpath("//link[@to = 'b']/@rtt_ms"), "the link")

    aggregator.process.kill()
    before = len(recorder.taken)
    wait_for(lambda: len(recorder.taken) >= before + 5, "reports to the other aggregator")
    near.process.kill()
    aggregator.start()
    monitor("a", mesh, *arguments)
    made = {report.get("time") for report in recorder.taken}

    def history():
        samples = aggregator.get("/api/v1/history", from_="a", to="b").xml.xpath("sample/@time")
        assert len(samples) == len(set(samples))
        return set(samples)

    wait_for(lambda: made <= history(), "the backlog")


def test_the_present_goes_first_and_in_full(monitor, recorder):
    settings = "[monitor]\nreport_interval = 50ms\nmin_change = 100%\n"
    near = monitor("a", f"[aggregator]\nurl = {recorder.url}\n{settings}{pair()}")
    wait_for(lambda: any(report.get("partial") and not len(report) for report in recorder.taken),
             "an empty report")
    recorder.status = 503
    wait_for(lambda: len(recorder.refused) >= 4, "retries")
    before, recorder.status = len(recorder.taken), 204
    near.process.wait_for_log("(?s)status 503.*reporting to")
    wait_for(lambda: any(report.get("backlog") for report in recorder.taken[before:]), "the backlog")
    first, *later = recorder.taken[before:]
    assert (first.get("backlog"), first.get("partial"), len(first)) == (None, None, 1)
    assert any(int(report.get("seq")) < int(first.get("seq")) for report in later)
    wait_for(
        lambda: {int(report.get("seq"))
                 for report in recorder.taken} >= set(range(1, int(first.get("seq")))), "all")


@pytest.mark.parametrize("status, answer, kept", [
    (200, b"<html>Welcome</html>", True), (400, b"<html>Plain HTTP was sent to an HTTPS port</html>", True),
    (413, b'{"message": "of a gateway"}', True),
    (400, b'{"status": 400, "message": "\\"a\\" is bad"}', False)])
def test_only_an_aggregators_word_lets_a_report_go(monitor, recorder, status, answer, kept):
    recorder.status, recorder.answer = status, answer
    near = monitor("a", f"[aggregator]\nurl = {recorder.url}\n[monitor]\nreport_interval = 50ms\n{pair()}")
    near.process.wait_for_log(f"status {status}: " + (".*check the URL" if kept else '"a" is bad'))
    wait_for(lambda: len({report.get("seq") for report in recorder.refused}) >= 3, "more reports")
    recorder.status, recorder.answer = 204, b""
    if not kept:
        wait_for(lambda: len(recorder.taken) >= 3, "later reports")
    wait_for(lambda: ("1" in {report.get("seq") for report in recorder.taken}) == kept, "the first report")


def test_https_needs_trust_and_a_token(monitor, spawn, tmp_path):
    (certificate, key), address = self_signed(tmp_path), f"127.0.0.1:{free_port()}"
    local, token = tmp_path / "local.conf", tmp_path / "token"
    local.write_text(f"[aggregator]\ntls_certificate = {certificate}\ntls_key = {key}\n")
    server = spawn([BIN / "kbn-aggregator", "--local", local, "--listen", address, "--data", tmp_path / "d"])
    server.wait_for_log("listening on")
    token.write_text("wrong")
    mesh = f"{QUICK}{pair()}[aggregator]\nurl = https://{address}\n"
    near = monitor("a", mesh.replace("https", "http"), "--token-file", token)
    near.process.wait_for_log("cannot report.*write https://")
    near.reload(mesh)
    near.process.wait_for_log("cannot report.*certificate")
    near.reload(f"{mesh}ca_file = {certificate}\n")
    near.process.wait_for_log("status 401: [^<]*token")
    token.write_text((tmp_path / "d" / "admin.token").read_text())
    near.process.reload()
    near.process.wait_for_log("reporting to")


@pytest.mark.parametrize("restart", [False, True], ids=["in memory, by a reload", "on disk, by a restart"])
def test_a_spool_follows_its_aggregator_to_a_new_url(monitor, recorder, tmp_path, restart):
    mesh = f"[monitor]\nreport_interval = 50ms\n{pair()}[aggregator]\nurl = {recorder.url}/"
    data = ["--data", tmp_path / "data"] if restart else []
    recorder.status = 503
    near = monitor("a", mesh + "old\n", *data)
    wait_for(lambda: len(recorder.refused) >= 4, "retries")
    if restart:
        near.process.stop()
        near = monitor("a", mesh + "new\n", *data)
    else:
        near.reload(mesh + "new\n")
    near.process.wait_for_log("cannot report to .*/new")
    made, recorder.status = {report.get("time") for report in recorder.refused}, 204
    wait_for(lambda: made <= {report.get("time") for report in recorder.taken}, "the old spool")
    assert len(list(tmp_path.glob("data/monitor-spool/*"))) == restart
