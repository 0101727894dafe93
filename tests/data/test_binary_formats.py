"""Parquet, Arrow and zip files, as other tools write them and damaged."""

import io
import json
import struct
import zipfile
from contextlib import suppress

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest

from raysweep.data.formats import read_file
from raysweep.errors import RaysweepError
from tests.data.savers import put, records, write_arrow

SPLIT = [[("u", "you"), ("r", "are")], [("gonna", "going to"), ("thing", "")]]
TABLE = pyarrow.Table.from_pylist(records(SPLIT))


def pairs_in(path):
    return [sentence.pairs for sentence in read_file(path)]


def zipped(method, member="predictions.json"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(member, json.dumps(records(SPLIT)))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("encode", "kind"),
    [(list, pyarrow.large_list(pyarrow.string_view())), (json.dumps, pyarrow.json_())],
    ids=["polars", "fastparquet"],
)
@pytest.mark.parametrize(
    ("name", "write"),
    [("a.parquet", pyarrow.parquet.write_table), ("a.arrow", pyarrow.feather.write_feather)],
)
def test_lists_are_the_same_however_they_are_stored(name, write, encode, kind, tmp_path):
    columns = {key: pyarrow.array(map(encode, lists), kind) for key, lists in TABLE.to_pydict().items()}
    write(pyarrow.table(columns), tmp_path / name)
    assert pairs_in(tmp_path / name) == SPLIT


def test_a_column_that_is_there_twice_is_refused(tmp_path):
    pyarrow.parquet.write_table(TABLE.append_column("norm", TABLE["raw"]), tmp_path / "a.parquet")
    with pytest.raises(RaysweepError, match="'norm' twice"):
        pairs_in(tmp_path / "a.parquet")


@pytest.mark.parametrize("offset", [-1, 2**31 - 1])
def test_an_offset_that_points_out_of_the_file_is_not_followed(offset, tmp_path):
    path = tmp_path / "a.arrow"
    write_arrow(path, records(SPLIT))
    put(path, path.read_bytes().replace(struct.pack("<4i", 0, 1, 2, 7), struct.pack("<4i", 0, 1, offset, 7)))
    with pytest.raises(RaysweepError, match=r"a\.arrow is not a readable"):
        pairs_in(path)


def test_a_word_that_fails_its_checksum_is_refused(tmp_path):
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(TABLE, path, compression=None, write_page_checksum=True)
    put(path, path.read_bytes().replace(b"gonna", b"wanna"))
    with pytest.raises(RaysweepError, match="checksum"):
        pairs_in(path)


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.zip"])
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    pyarrow.parquet.write_table(TABLE, tmp_path / "a.parquet")
    write_arrow(tmp_path / "a.arrow", records(SPLIT))
    put(tmp_path / "a.zip", zipped(zipfile.ZIP_DEFLATED))
    with pytest.raises(RaysweepError, match=f"{name} is not a readable"):
        pairs_in(put(tmp_path / name, (tmp_path / name).read_bytes()[:-20]))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_with_any_byte_damaged_is_read_right_or_refused(method, tmp_path):
    whole = zipped(method)
    assert pairs_in(put(tmp_path / "a.zip", whole)) == SPLIT
    for at, byte in enumerate(whole):
        with suppress(RaysweepError):
            assert (
                pairs_in(put(tmp_path / "a.zip", whole[:at] + bytes([byte ^ 2]) + whole[at + 1 :])) == SPLIT
            )


def test_a_zipped_folder_is_told_from_a_submission(tmp_path):
    with pytest.raises(RaysweepError, match="not its folder"):
        pairs_in(put(tmp_path / "a.zip", zipped(zipfile.ZIP_DEFLATED, "mine/predictions.json")))
