"""Downloads from a server that misbehaves."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import free_port

from sweeps.data import download
from sweeps.data.download import UnavailableError, fetch
from sweeps.data.sources import RemoteFile

CONTENT = b"a whole file"
WHOLE, CUT_OFF, GARBLED = (200, CONTENT), (200, CONTENT[:4]), (200, CONTENT[::-1])


def remote(port):
    return RemoteFile("a.npz", f"http://127.0.0.1:{port}/a.npz", hashlib.sha256(CONTENT).hexdigest(), "")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=taken.append))
    monkeypatch.setattr(download, "_unreachable_servers", set())
    return taken


@pytest.fixture
def server():
    """It gives its `answers` in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = self.server.answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.02], daemon=True).start()
        yield http
        http.shutdown()


@pytest.mark.parametrize("trouble", [(503, b""), (429, b""), CUT_OFF, GARBLED])
def test_a_passing_trouble_is_outlasted(server, trouble):
    server.answers = [trouble, trouble, WHOLE]
    assert fetch(remote(server.server_port), Path("cache")).read_bytes() == CONTENT


@pytest.mark.parametrize("answers", [[(404, b"")], [CUT_OFF] * 3])
def test_a_refusal_or_a_lasting_trouble_is_reported_and_leaves_no_file(server, answers):
    server.answers = [*answers, WHOLE]
    with pytest.raises(UnavailableError, match="could not be downloaded"):
        fetch(remote(server.server_port), Path("cache"))
    assert server.answers == [WHOLE]
    assert not list(Path("cache").iterdir())


def test_offline_only_the_first_file_is_tried_again(pauses):
    file = remote(free_port())
    for _ in range(3):
        with pytest.raises(UnavailableError, match="ConnectionError"):
            fetch(file, Path("cache"))
    assert len(pauses) == 2
