"""Folders from the `save_to_disk` of Hugging Face's `datasets`."""

import json
from typing import Any

from fastread._errors import CorruptDataError
from fastread.formats.arrow.table import ArrowTable
from fastread.formats.format import Format, Options
from fastread.sources.indices import selected_rows
from fastread.sources.source import Source
from fastread.store.blob import Blob, Folder


class SavedDataset(Format):
    """Its rows are in the order of ``state.json``, which need not be that of the files' names."""

    def __init__(self, folder: Folder, options: Options) -> None:
        super().__init__(folder.name)
        if isinstance(listing := folder.find("dataset_dict.json"), Blob):
            splits = _load(listing, "splits")["splits"]
            raise ValueError(
                f"{folder.name} is a DatasetDict with the splits {splits}; open the folder of one, "
                f"such as {folder.subfolder(splits[0] if splits else 'train').name!r}"
            )
        state = _load(_file(folder, "state.json"), "_data_files")

        def table(key: str) -> ArrowTable:
            return ArrowTable([_file(folder, each["filename"]) for each in state[key]], options)

        if not state["_data_files"]:
            raise ValueError(f"{folder.name} is a dataset without any rows")
        self._table = table("_data_files")
        self._table.label = self.label
        # Early versions saved `select` and `shuffle` as row numbers beside the unchanged rows.
        has_indices = bool(state.get("_indices_data_files"))
        self._rows = table("_indices_data_files").source("indices")[:] if has_indices else None

    def names(self) -> list[str]:
        return self._table.names()

    def source(self, name: str) -> Source[Any]:
        column = self._table.source(name)
        return (
            column if self._rows is None else column._subset(selected_rows(self._rows, len(column)))
        )


def _file(folder: Folder, name: str) -> Blob:
    if not isinstance(found := folder.find(name), Blob):
        raise FileNotFoundError(f"{folder.name} lacks {name}, which is part of the saved dataset")
    return found


def _load(blob: Blob, key: str) -> dict[str, Any]:
    try:
        content = json.loads(blob.read(0, blob.size))
    except ValueError as error:
        raise CorruptDataError(f"it is not JSON ({error})", blob.name) from None
    if not (isinstance(content, dict) and isinstance(content.get(key), list)):
        raise CorruptDataError(f"it has no list {key!r}", blob.name)
    return content
