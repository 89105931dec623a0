"""Data on the web, from a server and a proxy that the tests start."""

import socket
import tempfile
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from lassoflow.cli.main import run
from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.inspection import inspect_data
from lassoflow.datasets.source import open_data
from support.reading import fingerprint_of, rows_of

TEXT = b"label,n\n1,5\n0,7\n"
DAY = date(2024, 3, 3)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.statuses.get(urlsplit(self.path).path, 200))
        self.send_header("Content-Length", str(len(TEXT)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(TEXT)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.statuses = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in "http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    with serving() as running:
        yield running


def window(url):
    return open_data(DataConfig(path=url + "/{date-2..date:%d}.csv?token=secret"), day=DAY)


def test_a_url_is_fetched_once_for_the_outermost_block(server, tmp_path):
    config = DataConfig(path=f"{server.url}/a.csv")
    with open_data(config) as data:
        assert server.asked == []
        assert inspect_data(config)["rows"] == 2
        assert fingerprint_of(config.path) == data.fingerprint()
        assert len(rows_of(source := data.source())) == 2
        assert server.asked == ["/a.csv"]
        assert [copy.read_bytes() for copy in tmp_path.iterdir()] == [TEXT]
    assert (source.files, list(tmp_path.iterdir())) == ([config.path], [])
    fingerprint_of(config.path)
    assert server.asked == ["/a.csv"] * 2


@pytest.mark.parametrize("status", [404, 410])
def test_a_window_asks_for_each_day_once(server, caplog, tmp_path, status):
    server.statuses["/02.csv"] = status
    with window(server.url), window(server.url) as data:
        assert len(rows_of(data.source())) == 4
    assert server.asked == [f"/0{day}.csv?token=secret" for day in (1, 2, 3)]
    assert "1 of 3 days have no data" in caplog.text
    assert "secret" not in caplog.text
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("chain", ["", "simplecache::"])
@pytest.mark.parametrize("status", [403, 503])
def test_an_outage_is_not_a_missing_day(server, chain, status):
    server.statuses["/02.csv"] = status
    message = f"^cannot read {chain}{server.url}/02.csv: {status}"
    with pytest.raises(InputError, match=message) as raised, window(chain + server.url):
        pass
    assert "secret" not in str(raised.value)


def test_a_refused_connection_is_not_a_missing_day(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"^cannot read {url}/01.csv: ") as raised, window(url):
            pass
    assert "secret" not in str(raised.value)


def test_the_environments_proxy_is_used(server, monkeypatch):
    config = DataConfig(path=f"{server.url}/a.csv")
    with serving() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert inspect_data(config)["rows"] == 2
        assert (proxy.asked, server.asked) == ([config.path], [])
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert inspect_data(config)["rows"] == 2
        assert (proxy.asked, server.asked) == ([config.path], ["/a.csv"])


def test_a_whole_command_downloads_once(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "home"))
    arguments = ["select", f"{server.url}/a.csv", "--no-prefect", "--matrix", tmp_path / "m.npz"]
    assert run(list(map(str, arguments))) == 0
    assert server.asked == ["/a.csv"]
