"""`update` tells a remote file that it has learned by its size and ETag, without reading it."""

import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fsspec.implementations.memory import MemoryFileSystem

from support.online import Updated, clicks
from support.pipeline import as_flags


def test_on_a_file_system(tmp_path, monkeypatch):
    for number in range(2):
        clicks(seed=number).to_csv(f"memory://{tmp_path.name}/{number}.csv", index=False)
    assert Updated(f"memory://{tmp_path.name}", tmp_path / "model").rows == 800
    clicks(100, seed=2).to_csv(f"memory://{tmp_path.name}/2.csv", index=False)
    opened, real = set(), MemoryFileSystem.open
    monkeypatch.setattr(
        MemoryFileSystem,
        "open",
        lambda self, path, *a, **k: opened.add(path) or real(self, path, *a, **k),
    )
    assert Updated(f"memory://{tmp_path.name}", tmp_path / "model").rows == 100
    assert opened == {f"/{tmp_path.name}/2.csv"}


def test_on_the_web(tmp_path, command):
    content, downloads = [clicks().to_csv(index=False).encode()], []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content[-1])))
            self.send_header("ETag", str(zlib.crc32(content[-1])))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            downloads.append(self.wfile.write(content[-1]))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, settings = f"http://127.0.0.1:{server.server_port}/rows.csv", ["features.hashing=12"]
        update = ["update", url, "--model", tmp_path / "model", "--no-prefect", *as_flags(settings)]
        printed = [command(*update).out for _ in range(2)]
        content.append(clicks(seed=1).to_csv(index=False).encode())
        printed.append(command(*update).out)
        server.shutdown()
    assert [text.split()[1] for text in printed] == ["400", "0", "400"]
    assert len(downloads) == 2
