import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from raysweep.data.download import fetch
from raysweep.data.loading import load_corpus
from raysweep.data.paper import PUBLISHED, WITHOUT_DEV
from raysweep.errors import RaysweepError
from tests.data.command import raysweep_json
from tests.data.savers import norm_text, put, sentences


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """A synthetic release on 127.0.0.1, which stands in for the real one in every test here."""
    root, requested = tmp_path / "served", []
    for code in PUBLISHED:
        for name in ["train", "test"] + ["dev"] * (code not in WITHOUT_DEV):
            put(root / code / f"{name}.norm", norm_text(sentences(name, 8)))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RAYSWEEP_DATA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RAYSWEEP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(root=root, requested=requested, cache=tmp_path / "cache/multilexnorm")
        server.shutdown()


def test_the_first_load_downloads_and_the_second_asks_nobody(mirror):
    corpus = load_corpus("multilexnorm")
    assert list(corpus.languages) == list(PUBLISHED)
    assert corpus.languages["da"].digest == load_corpus(mirror.root).languages["da"].digest
    mirror.requested.clear()
    load_corpus("multilexnorm")
    assert mirror.requested == []


def test_fetch_records_digests_and_compares_with_the_paper(mirror, tmp_path):
    audit = raysweep_json("data", "fetch", "--to", tmp_path / "copy")
    assert audit["languages"]["en"]["paper"]["train_tokens"] == 35_216
    digests = json.loads((tmp_path / "copy/download.json").read_text())["sha256"]
    served = {str(path.relative_to(mirror.root)): path.read_bytes() for path in mirror.root.glob("*/*")}
    assert digests == {name: hashlib.sha256(data).hexdigest() for name, data in served.items()}


def test_withheld_test_gold_gives_a_held_out_test(mirror):
    (mirror.root / "de/test.norm").unlink()
    languages = load_corpus("multilexnorm").languages
    assert (languages["de"].test_source, languages["en"].test_source) == ("held-out", "official")


def test_a_failed_download_leaves_no_corpus_and_the_next_goes_on(mirror):
    missing = mirror.root / "trde/train.norm"
    content = missing.read_bytes()
    missing.unlink()
    with pytest.raises(RaysweepError, match=r"Could not download .*trde/train\.norm"):
        fetch()
    assert not mirror.cache.exists()
    missing.write_bytes(content)
    mirror.requested.clear()
    assert (fetch() / "trde/train.norm").read_bytes() == content
    assert "/da/train.norm" not in mirror.requested


@pytest.mark.parametrize("name", ["train", "test"])
def test_a_web_page_is_not_taken_for_a_corpus(name, mirror):
    put(mirror.root / f"en/{name}.norm", "<html>\n<body>\nSign\n</body>\n")
    with pytest.raises(RaysweepError, match="not a corpus file"):
        fetch()
    assert not mirror.cache.exists()


def test_a_changed_file_is_reported_and_kept():
    changed = put(fetch() / "en/dev.norm", "my\tedit\n")
    with pytest.raises(RaysweepError, match=r"dev\.norm is no longer the file"):
        load_corpus("multilexnorm")
    assert changed.read_text() == "my\tedit\n"


def test_a_folder_with_other_files_is_left_alone(mirror, tmp_path):
    put(tmp_path / "mine/en/train.norm", "a\tb\n")
    with pytest.raises(RaysweepError, match="already holds"):
        fetch(tmp_path / "mine")
    assert mirror.requested == []
