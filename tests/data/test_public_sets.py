import hashlib
import http.server
import socket
import threading
from dataclasses import replace

import numpy as np
import pytest

from spikeldl.data import demo_dataset, load_dataset, write_dataset
from spikeldl.data.public import CHECKSUMS, fetch
from spikeldl.errors import DataError

CONTENT = b"the bytes of a data set"
SUMS = {"Tiny": hashlib.sha256(CONTENT).hexdigest(), "Changed": "0" * 64}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    """Yield the address of a loopback server, and the paths that it has been asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(CONTENT)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}/", asked
        running.shutdown()


def test_a_set_is_downloaded_once_and_again_if_damaged(server, tmp_path):
    url, asked = server
    path = fetch("Tiny", url, SUMS, tmp_path)
    assert fetch("Tiny", url, SUMS, tmp_path).read_bytes() == CONTENT
    assert asked == ["/Tiny.mat"]
    path.write_bytes(CONTENT[:5])
    assert fetch("Tiny", url, SUMS, tmp_path).read_bytes() == CONTENT


def test_a_download_with_the_wrong_checksum_is_not_kept(server, tmp_path):
    with pytest.raises(DataError, match="checksum"):
        fetch("Changed", server[0], SUMS, tmp_path)
    assert not list(tmp_path.iterdir())


def test_without_a_network_the_way_by_hand_is_given(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(DataError, match=r"Tiny\.mat in a folder and set SPIKELDL_DATA"):
            fetch("Tiny", f"http://127.0.0.1:{deaf.getsockname()[1]}/", SUMS, tmp_path)


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "home").touch()  # Unlike rights, this stops root too.
    with pytest.raises(DataError, match="home/cache"):
        fetch("Tiny", server[0], SUMS, tmp_path / "home" / "cache")


def test_a_name_is_found_in_the_data_folder_in_any_case(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKELDL_DATA", str(tmp_path))
    np.savez(tmp_path / "SJAFFE.npz", features=[[7.5]], labels=[[0.5, 0.5]])
    assert load_dataset("sjaffe").X.tolist() == [[7.5]]
    with pytest.raises(DataError, match=r"no file SJAFE.*SJAFFE"):
        load_dataset("SJAFE")


@pytest.mark.parametrize("name", [name for name, digest in CHECKSUMS.items() if digest])
def test_public_sets_match_their_checksums_and_load_whole(shared, name):
    from scipy.io import loadmat

    path = shared / "datasets" / f"{name}.mat"
    assert hashlib.sha256(path.read_bytes()).hexdigest() == CHECKSUMS[name]
    dataset, raw = load_dataset(path), loadmat(path)
    np.testing.assert_array_equal(dataset.X, raw["features"].astype(np.float32))
    np.testing.assert_allclose(dataset.D, raw["labels"], atol=1e-3)  # Some are stored rounded.


def test_the_demo_data_survives_csv(tmp_path):
    demo = demo_dataset()
    write_dataset(tmp_path / "digits.csv", demo)
    again = load_dataset(tmp_path / "digits.csv", "digit_*")
    assert replace(again.schema, columns=()) == demo.schema
    np.testing.assert_array_equal(again.X, demo.X)
    np.testing.assert_allclose(again.D, demo.D, rtol=1e-6)
