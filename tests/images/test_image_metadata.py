import json
import pickle
import unicodedata

import numpy as np
import pytest

import fastread
from fastread import open_images

CLEAN = """file_name,text,count,score,ok
sub/b.png,Café au lait,3,0.5,true
a.png,a dog,-1200,2.25,false
"""
EXPECTED = {
    "text": ["Café au lait", "a dog"],
    "count": [3, -1200],
    "score": [0.5, 2.25],
    "ok": [True, False],
}
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture(autouse=True)
def images(folder):
    folder.add("a.png")


def fields(table):
    return {name: table[name][:].tolist() for name in table.columns[1:]}


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def with_values(folder, *values):
    folder.write("metadata.jsonl", jsonl(*({"file_name": "a.png", "x": x} for x in values)))
    return open_images(folder)["x"]


def with_cells(folder, separator, *cells):
    lines = [f"file_name{separator}x", *(f'a.png{separator}"{cell}"' for cell in cells)]
    folder.write("metadata.csv", "\n".join(lines))
    return open_images(folder)["x"][:]


SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "semicolons": SEMICOLONS,
    "german excel": SEMICOLONS.replace("0.5", "0,5")
    .replace("2.25", "2,25")
    .replace("true", "TRUE"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "titles": "Pets: file_name and caption,,,,\n,,,,\n" + CLEAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", ", "),
    "heading": CLEAN.replace("file_name", "File Name "),
    "backslashes": CLEAN.replace("sub/", ".\\sub\\"),
    "dots": CLEAN.replace("a.png", "./sub/../a.png"),
    "windows case": CLEAN.replace("sub/b.png", "Sub/B.PNG "),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_csv_reads_alike_however_it_was_saved(folder, content):
    folder.add("sub/b.png").write("metadata.csv", content)
    table = open_images(folder)
    assert folder.names_in(table) == ["sub/b.png", "a.png"]
    assert fields(table) == EXPECTED
    assert [table[name].dtype for name in EXPECTED] == [object, np.int64, np.float64, bool]
    assert table.classes is None


def test_excels_code_page_is_read_with_a_warning(folder):
    folder.add("sub/b.png").write("metadata.csv", CLEAN.encode("cp1252"))
    with pytest.warns(UserWarning, match=r"metadata\.csv, line 2: .* Windows-1252"):
        assert fields(open_images(folder)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_jsonl_with_windows_line_ends_and_blank_lines(folder, encoding):
    text = (
        '\r\n{"file_name": "sub\\\\b.png", "text": "one\u2028line"}\r\n\r\n{"file_name": "./a.png"}'
    )
    folder.add("sub/b.png").write("metadata.jsonl", text.encode(encoding))
    table = open_images(folder)
    assert folder.names_in(table) == ["sub/b.png", "a.png"]
    assert fields(table) == {"text": ["one\u2028line", None]}


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1", "", "NA"], [1, np.nan, np.nan]),
        (",", ["1e3", "-.5", "inf"], [1000, -0.5, np.inf]),
        (",", ["1,234.5", "2"], [1234.5, 2]),
        (",", ["1,200", "45,000"], [1200, 45000]),
        (",", ["(7)", "2.5-", "\u22121", "\uff13"], [-7, -2.5, -1, 3]),
        (",", ["00420", "12345", ""], ["00420", "12345", None]),
        (",", ["0", "0.5", "10"], [0, 0.5, 10]),
        (",", ["™", "Café 1.5,2,[3]"], ["™", "Café 1.5,2,[3]"]),
        (",", ["(1)", "(2)"], ["(1)", "(2)"]),
        (",", ["1 2 " * 50_000], ["1 2 " * 50_000]),
        (",", ["NA", "EU", ""], ["NA", "EU", None]),
        (",", ["1_000", "٣"], ["1_000", "٣"]),
        (",", ["a\r\nb", 'say ""hi""'], ["a\nb", 'say "hi"']),
        (",", ["true", ""], [True, None]),
        (",", [2**53 + 1, ""], [2**53 + 1, None]),
        (",", [2**63, 1], [2**63, 1]),
        (";", ["1.234,5", "1\u00a0000"], [1234.5, 1000]),
        (";", ["1,234", "0,5"], [1.234, 0.5]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        ("\t", ["1.234"], [1.234]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_cells_stand_for(folder, separator, cells, expected):
    np.testing.assert_equal(with_cells(folder, separator, *cells).tolist(), expected)


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_number_that_reads_two_ways_is_not_guessed(folder, cell):
    with pytest.raises(ValueError, match=rf"metadata\.csv, line 3, column 'x': '{cell}' may be 1"):
        with_cells(folder, ";", "7", cell)


@pytest.mark.parametrize("cell", ["100,200", "0,5", "#DIV/0!", "about 3"])
def test_a_cell_that_keeps_numbers_from_being_numbers_is_named(folder, cell):
    with pytest.warns(UserWarning, match=f"line 4, column 'x': '{cell}' is not plainly a number"):
        assert with_cells(folder, ",", "7", "8", cell).tolist() == ["7", "8", cell]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("csv", "path,text\na.png,x", ": no line has the heading file_name; .*'path,text'"),
        ("csv", "", ": no line has the heading"),
        ("csv", "file_name,text\n", " lists no images"),
        ("csv", 'file_name,t\na.png,"x\ny"\n\na.png,x, y', ", line 5: 3 fields under 2 headings"),
        ("csv", 'file_name,t\na.png,"x\na.png,y\n', ", line 2: .*must end with a quote"),
        ("csv", "file_name,t,t\na.png,1,2", ", line 1: two columns are called 't'"),
        ("csv", "file_name,t\n,x", ", line 2: file_name is empty"),
        ("csv", b"PK\x03\x04\x14\x00", " is a workbook"),
        ("csv", "file_name,t\na.png,é\n".encode() + b"a.png,\xe9", ", line 3: not valid UTF-8"),
        ("jsonl", '{"file_name": "a.png"}\n\n{"file_name": "a', ", line 3, column 15: not valid"),
        ("jsonl", '[{"file_name": "a.png"}]', ", line 1: each line must hold one JSON object"),
        ("jsonl", '{"name": "a.png"}', r", line 1: no file_name among the fields \['name'\]"),
        ("jsonl", '{"file_name": 7}', ", line 1: file_name must be a path, not 7"),
        ("jsonl", '{"file_name": "a.png", "image": 1}', ", line 1: the field 'image'"),
    ],
)
def test_broken_metadata_is_named_with_its_line(folder, name, content, message):
    folder.write(f"metadata.{name}", content)
    with pytest.raises(ValueError, match=rf"metadata\.{name}{message}"):
        open_images(folder)


@pytest.mark.parametrize(
    "name",
    ["{root}/a.png", "../a.png", "x/../../a.png", "..\\a.png", "C:\\a.png", "file://{root}/a.png"],
)
def test_a_file_name_stays_within_its_folder(folder, name):
    folder.write("sub/metadata.jsonl", jsonl({"file_name": name.format(root=folder.path)}))
    with pytest.raises(ValueError, match=r"metadata\.jsonl, line 1: .* must be a relative path"):
        open_images(folder)


def test_a_missing_or_undecodable_image_is_named_with_its_line(folder):
    folder.write("metadata.csv", "file_name\na.png\n\nc.png")
    with pytest.raises(FileNotFoundError, match=r"metadata\.csv, line 4: no such image: .*c\.png"):
        open_images(folder)
    folder.write("c.png", "<html>Not found</html>")
    with pytest.raises(fastread.CorruptDataError, match=r"c\.png: .*metadata\.csv, line 4"):
        open_images(folder, size=(4, 4)).take([0, 1])


def test_metadata_may_name_a_file_without_a_suffix_or_as_macos_spells_it(folder):
    names = ["0001", unicodedata.normalize("NFD", "é.png")]
    folder.add(*names).write("metadata.csv", "file_name\n0001\né.png\na.png")
    assert folder.names_in(open_images(folder)) == [*names, "a.png"]


def test_two_metadata_files_in_one_folder_are_refused(folder):
    folder.write("metadata.csv", CLEAN)
    folder.write("metadata.jsonl", "{}")
    with pytest.raises(ValueError, match=r"\(metadata\.csv, metadata\.jsonl\); keep one"):
        open_images(folder)


def test_metadata_above_the_splits_is_divided_among_them(folder):
    folder.add("train/1.png", "test/2.png", "val/3.png")
    folder.write("metadata.csv", "file_name,n\ntest/2.png,2\ntrain/1.png,1\nval/3.png,3")
    folder.write("val/metadata.csv", "file_name,n\n3.png,30")
    numbers = [fields(open_images(folder, split=name))["n"] for name in ("train", "test", "val")]
    assert numbers == [[1], [2], [30]]


def test_boxes_become_ragged_columns_of_a_nested_table(folder):
    boxes = [[1, 2, 3, 4.5], [5, 6, 7, 8]]
    objects = with_values(folder, {"bbox": boxes, "kind": [7, 9]}, {"bbox": [], "kind": []}, None)
    for source in objects, pickle.loads(pickle.dumps(objects)):
        batch = source.take([1, 0, 2])
        assert batch["bbox"].offsets.tolist() == [0, 0, 2, 2]
        assert batch["bbox"][1].tolist() == boxes
        assert batch["kind"].padded(-1).tolist() == [[-1, -1], [7, 9], [-1, -1]]
    assert pickle.loads(pickle.dumps(objects["kind"]))[0].tolist() == [7, 9]


def test_lists_of_one_length_become_an_array(folder):
    column = with_values(folder, [1, 2], [3, 4])
    assert (column.dtype, column[:].tolist()) == (np.int64, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    "values",
    [
        (["a", "b"], ["c", "d"]),
        ([[1], [2, 3]], []),
        ([{"a": 1}], None),
        (1, "1"),
        (1, True),
        ({}, {}),
    ],
)
def test_other_values_stay_as_json_gave_them(folder, values):
    column = with_values(folder, *values)
    assert column.dtype == object
    assert repr(column.take([0, 1]).tolist()) == repr(list(values))


def test_changing_a_batch_leaves_the_source_alone(folder):
    column = with_values(folder, [{"name": "cat"}])
    column.take([0])[0][0]["name"] = "dog"
    assert column[0] == [{"name": "cat"}]
