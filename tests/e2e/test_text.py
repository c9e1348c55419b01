"""Text is UTF-8, XML is in the encoding that it declares, and a secret is bytes. Nothing is guessed."""
import socket

import pytest

from harness import BIN, PATIENCE, run
from test_pages import stylesheet
from web import page, submit

HOW_TO_CONVERT = "iconv -f"
MESH = "[broker zürich]\nhost = 127.0.0.1\n"
REPORT = '<report broker="łódź">\n<link to="b" rtt_ms="5"/></report>'

# Each kind of text file: its name, its content, the command that reads it, and the exit code of a refusal.
TEXT_FILES = [
    ("mesh.conf", MESH, "check", 2),
    ("links.csv", "from,to,rtt_ms\nzürich,b,5\n", "import --dry-run", 1),
    ("filters.txt", "town = 'zürich'\nn > 1\n", "match --filters", 1),
    ("query.rq", "SELECT ?s\n{ ?s <e:p> 'zürich' }\n", "stream --range 1s", 1),
    ("terms.ttl", "<e:s> <e:p>\n'zürich' .\n", "rdf", 1),
    ("terms.owl", "<e:s> <e:p>\n'zürich' .\n", "rdf", 1),
    ("mosquitto.conf", "connection zürich\naddress 192.0.2.1:1883\n", "convert --force", 1)]


@pytest.mark.parametrize("name, text, command, code", TEXT_FILES, ids=[kind[0] for kind in TEXT_FILES])
def test_a_text_file_is_utf8_or_is_refused_with_its_line(tmp_path, name, text, command, code):
    def read(content, expect=0):
        (tmp_path / name).write_bytes(content)
        return run("kbnctl", *command.split(), name, input="", cwd=tmp_path, expect=expect)

    assert read(text.replace("\n", "\r\n").encode("utf-8-sig")).stdout == read(text.encode()).stdout
    refused = [(text.encode() + b"# caf\xe9\n", 3)]
    refused += [(text.encode(encoding), 1) for encoding in ("utf-16", "utf-16-le", "utf-16-be")]
    for content, line in refused:
        error = read(content, expect=code).stderr
        assert f"{name}:{line}: " in error and "as UTF-8" in error and HOW_TO_CONVERT in error, error


@pytest.mark.parametrize("declared, encoding", [
    ("latin2", "iso-8859-2"), ("ISO-8859-2", "iso-8859-2"), ("windows-1250", "cp1250"),
    ("UTF-16", "utf-16"), ("UTF-16", "utf-16-be"), ("UTF-8", "utf-16"), ("ISO-8859-2", "utf-8-sig")])
def test_a_report_is_read_in_the_encoding_that_it_declares_or_marks(aggregator, declared, encoding):
    answer = aggregator.post_report(f'<?xml version="1.0" encoding="{declared}"?>{REPORT}'.encode(encoding))
    assert answer.status == 204, answer.text
    assert aggregator.get("/api/v1/network").xml.xpath("//link/@from") == ["łódź"]


def test_a_rule_test_and_an_ontology_are_read_in_the_encoding_that_they_declare(tmp_path):
    def write(name, xml):
        (tmp_path / name).write_bytes(f'<?xml version="1.0" encoding="latin2"?>\n{xml}'.encode("iso-8859-2"))

    (tmp_path / "mesh.conf").write_text("[rule seen]\nwhen = //link[@from = 'łódź']\n")
    write("t.xml", f"<tests><test name='t'>{REPORT}<alerts><alert rule='seen'/></alerts></test></tests>")
    assert "1 passed" in run("kbnctl", "rules", "test", "--config", "mesh.conf", "t.xml", cwd=tmp_path).stdout
    write("o.owl", "<r:RDF xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:e='e:'>"
                   "<e:C r:about='e:s' e:p='łódź'/></r:RDF>")
    assert '"łódź"' in run("kbnctl", "rdf", tmp_path / "o.owl").stdout


@pytest.mark.parametrize("declared", ["UTF-8", "ISO-8859-2"])
def test_a_stylesheet_that_is_pasted_into_a_form_keeps_its_letters(aggregator, declared):
    aggregator.report("a", {"to": "b"})
    text = "łódź " * 1000
    submit(aggregator, "/portlets", name="p", xpath="//link",
           stylesheet=f'<?xml version="1.0" encoding="{declared}"?>' + stylesheet(f"<p>{text}</p>"))
    submit(aggregator, "/arrange", portlet="custom", title="p")
    assert page(aggregator, "/").xpath("string(//*[contains(@class, 'authored')]/p)").split() == text.split()


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_line_of_a_stream_that_is_not_utf8_is_named(tmp_path, encoding):
    (tmp_path / "q.rq").write_text("SELECT ?s { ?s ?p ?o }")
    (tmp_path / "stream").write_text('5 <e:s> <e:p> "zürich" .\n', encoding=encoding)
    with open(tmp_path / "stream") as stream:
        done = run("kbnctl", "stream", "--range", "1s", tmp_path / "q.rq", stdin=stream)
    assert not done.stdout and "line 1: the byte" in done.stderr and HOW_TO_CONVERT in done.stderr
    done = run("kbn-bench", "feed", tmp_path / "stream", expect=1)
    assert not done.stdout and "stream:1: the byte" in done.stderr and HOW_TO_CONVERT in done.stderr


def test_only_quotes_keep_blanks_in_a_csv_cell():
    def simulate(*rows):
        return run("kbnctl", "simulate", "-", input="\n".join(["time,from,to,rtt_ms", *rows])).stdout

    assert simulate("0, a ,b,5", "0,b,a,5") == simulate("0,a,b,5", "0,b,a,5")
    assert '" a "' in simulate('0, " a " ,b,5', "0,b,a,5")


def test_a_password_reaches_the_broker_byte_for_byte(spawn, tmp_path):
    password = b"caf\xe9-\x80\xff"
    with socket.create_server(("127.0.0.1", 0)) as broker:
        broker.settimeout(PATIENCE)
        (tmp_path / "password").write_bytes(password + b"\r\n")
        (tmp_path / "local.conf").write_text("[router]\nusername = u\npassword_file = password\n")
        (tmp_path / "mesh.conf").write_text(
            f"[broker a]\nhost = 127.0.0.1\nurl = mqtt://127.0.0.1:{broker.getsockname()[1]}\n")
        spawn([BIN / "kbn-router", "--broker", "a", "--config", "mesh.conf", "--local", "local.conf",
               "--data", "data"], cwd=tmp_path)
        connection, _ = broker.accept()
        with connection:
            connection.settimeout(PATIENCE)
            # The password is the last field of a CONNECT packet, after its length.
            assert connection.recv(4096).endswith(len(password).to_bytes(2, "big") + password)
