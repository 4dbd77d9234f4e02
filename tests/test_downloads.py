"""Downloads, against a server on loopback that stands in for the publisher."""

import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from aid_nb.data import datasets, sources
from aid_nb.data.sources import fetch

CONTENT = b"age,sex\n71,female\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()
NAME = "set/table.csv"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve `content` as the only source there is, and return the file behind it."""
    folder = tmp_path / "publisher"
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("AID_NB_DATA", raising=False)
    monkeypatch.setenv("AID_NB_CACHE", str(tmp_path / "cache"))

    def publish(content, name=NAME, sha256=SHA256, zipped=False):
        path = folder / ("archive.zip" if zipped else name.split("/")[-1])
        if zipped:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a folder/table.csv", content)
                archive.writestr("__MACOSX/a folder/._table.csv", b"")
        else:
            path.write_bytes(content)
        url = f"http://127.0.0.1:{server.server_port}/{path.name if zipped else ''}"
        monkeypatch.setattr(sources, "PUBLISHERS", {name.split("/")[0]: url})
        monkeypatch.setattr(sources, "CHECKSUMS", {name: sha256})
        return path

    yield publish
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("zipped", [False, True])
def test_a_file_is_downloaded_once(publish, zipped):
    original = publish(CONTENT, zipped=zipped)
    assert fetch(NAME).read_bytes() == CONTENT
    original.unlink()
    assert fetch(NAME).read_bytes() == CONTENT


@pytest.mark.parametrize("zipped", [False, True])
def test_changed_bytes_are_refused(publish, zipped):
    publish(CONTENT[:-3], zipped=zipped)
    with pytest.raises(ValueError, match="SHA-?256"):
        fetch(NAME)


def test_an_error_page_in_place_of_a_zip_is_refused(publish):
    publish(CONTENT, zipped=True).write_text("<html>Sign in to use this network</html>")
    with pytest.raises(ValueError, match="not a zip.*Delete"):
        fetch(NAME)


def test_a_damaged_cache_is_mended(publish):
    publish(CONTENT)
    fetch(NAME).write_bytes(b"")
    assert fetch(NAME).read_bytes() == CONTENT


def test_a_failed_download_says_how_to_work_offline(publish):
    publish(CONTENT).unlink()
    with pytest.raises(OSError, match="404.*AID_NB_DATA"):
        fetch(NAME)


def test_a_named_folder_is_checked_and_never_downloaded_into(publish, tmp_path, monkeypatch):
    publish(CONTENT)
    monkeypatch.setenv("AID_NB_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="lacks set/table.csv"):
        fetch(NAME)
    (tmp_path / "set").mkdir()
    (tmp_path / NAME).write_bytes(CONTENT.replace(b"\n", b"\r\n"))
    with pytest.raises(ValueError, match="SHA-256"):
        fetch(NAME)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("rows", "width", "sound"), [(151_551, 149, True), (9, 149, False), (151_551, 80, False)]
)
def test_nhds_is_checked_by_layout_and_length(publish, rows, width, sound):
    publish((b"10".ljust(width) + b"\r\n") * rows, name="nhds2010/NHDS10.PU.txt", sha256=None)
    if sound:
        assert datasets._nhds_characters().shape == (rows, width)
    else:
        with pytest.raises(ValueError, match="151,551 lines of 149"):
            datasets.load_nhds()
