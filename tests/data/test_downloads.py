import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from edgeclf.bundle import sha256
from edgeclf.data import builtin
from edgeclf.data.load import load_dataset
from edgeclf.errors import InputError


@pytest.fixture
def server(tmp_path, monkeypatch, noise, npz):
    """A loopback server that stands in for the publisher of `mnist`."""
    served = npz("mnist.npz", x=noise(20), y=[0, 1] * 10)
    httpd = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    download = builtin.Download({served.name: sha256(served)}, ("zero", "one"))
    monkeypatch.setattr(builtin, "URL", f"http://127.0.0.1:{httpd.server_port}/")
    monkeypatch.setitem(builtin.DOWNLOADS, "mnist", download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_a_set_is_downloaded_once(server, tmp_path):
    assert load_dataset("mnist").classes == ("zero", "one")
    (tmp_path / "mnist.npz").unlink()
    assert load_dataset("mnist").source == "mnist"


def test_a_wrong_checksum_leaves_nothing(server, tmp_path):
    (tmp_path / "mnist.npz").write_text("a login page")
    with pytest.raises(InputError, match="wrong checksum"):
        load_dataset("mnist")
    assert not list((tmp_path / "cache/edgeclf/mnist").iterdir())


def test_offline_it_says_where_to_put_the_files(server, tmp_path):
    server.shutdown()
    server.server_close()
    folder = tmp_path / "cache/edgeclf/mnist"
    with pytest.raises(InputError, match=f"Put mnist.npz in {folder}"):
        load_dataset("mnist")
    (folder / "mnist.npz").write_text("another file")
    with pytest.raises(InputError, match="differs from the published file"):
        load_dataset("mnist")
    (tmp_path / "mnist.npz").replace(folder / "mnist.npz")
    assert len(load_dataset("mnist").test) > 0
