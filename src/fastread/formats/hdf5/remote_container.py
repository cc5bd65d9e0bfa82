"""An HDF5 file that is not a local file. We find the files that it names; HDF5 never does."""

import posixpath
from functools import cache, partial
from typing import Any

from h5py import h5d, h5p
from numpy.typing import NDArray

from fastread.formats.container import Container
from fastread.formats.format import Options
from fastread.formats.hdf5 import files, links, remote_virtual
from fastread.formats.hdf5.container import Hdf5File
from fastread.formats.hdf5.files import explained
from fastread.formats.hdf5.filters import prepare_h5py
from fastread.readers.fallback import Opener
from fastread.readers.reader import ArrayReader
from fastread.readers.reshaped import Reshaped
from fastread.readers.stored import Stored
from fastread.store.blob import Blob


def open_hdf5(blob: Blob, options: Options) -> Hdf5File:
    return Hdf5File(blob, options) if blob.is_file else RemoteHdf5File(blob, options)


class RemoteHdf5File(Hdf5File):
    """Or a member of an archive, beside which there is nothing."""

    def __init__(self, blob: Blob, options: Options) -> None:
        # The files that links lead to, by the folder and the name in the link.
        self._linked: dict[tuple[str, str], RemoteHdf5File] = {}
        super().__init__(blob, options)

    def reader(self, name: str) -> ArrayReader:
        self.require(name)
        file, inner = self._place(name)
        return Hdf5File.reader(file, inner)

    def load(self, name: str) -> NDArray[Any]:
        return Container.load(self, name) if self._draws_on_others(name) else super().load(name)

    def close(self) -> None:
        while self._linked:
            self._linked.popitem()[1].close()
        super().close()

    def _place(self, name: str) -> tuple["RemoteHdf5File", str]:
        """The file that holds `name`, and its name there."""
        file, inner = self, name
        for _ in range(links.MOST_LINKS):
            if not (target := links.external_target(file._file, inner)):
                return file, inner
            other, inner = target
            if (key := (file.blob.folder.name, other)) not in self._linked:
                try:
                    blob = links.beside(file.blob, other)
                except FileNotFoundError as error:
                    message = f"{self.label(name)} is a link to a file that can't be opened"
                    raise KeyError(f"{message}: {error.strerror}") from None
                self._linked[key] = RemoteHdf5File(blob, self._options)
            file = self._linked[key]
        raise KeyError(f"{self.label(name)} is a link that leads in a circle")

    def _open(self, name: str) -> Any:
        file, inner = self._place(name)
        if file is self:
            return super()._open(name)
        found, (parent, last) = file._find(inner), posixpath.split(name.strip("/"))
        if found is None and self.is_group(parent) and last in self.children(parent):
            raise KeyError(f"{self.label(name)} is a link to {file.label(inner)}, which is missing")
        return found

    def _native(
        self, dataset: h5d.DatasetID, creation: h5p.PropDCID, home: Blob, name: str
    ) -> ArrayReader:
        if not creation.get_external_count():
            return super()._native(dataset, creation, home, name)
        flat = Stored(links.external_layouts(dataset, creation, home), self.engine)
        return Reshaped(flat, self.shape(name) or (1,))

    def _opener(
        self, dataset: h5d.DatasetID, creation: h5p.PropDCID, home: Blob, name: str
    ) -> Opener:
        label = self.label(name)
        if creation.get_external_count():
            raise ValueError(
                f"{label} has external storage whose items are converted or split between files, "
                "which is read only from a local file"
            )
        if creation.get_layout() != h5d.VIRTUAL:
            return super()._opener(dataset, creation, home, name)
        remote_virtual.check_bounded(creation, label)
        find = cache(partial(self._virtual_source, label))
        sources = [
            find(creation.get_virtual_filename(number), creation.get_virtual_dsetname(number))
            for number in range(creation.get_virtual_count())
        ]
        fill, access = remote_virtual.fill_value(dataset), files.access_for(dataset, creation)
        return partial(remote_virtual.reopened, home, name, sources, fill, access)

    def _virtual_source(self, label: str, path: str, name: str) -> tuple[Blob, str]:
        path, name = path.replace("%%", "%"), name.replace("%%", "%")
        blob = self.blob if path == "." else links.beside(self.blob, path)
        with RemoteHdf5File(blob, self._options) as file:
            if not file.is_array(name) or file._draws_on_others(name):
                raise ValueError(
                    f"{label} is a virtual dataset, and its source {file.label(name)} is missing "
                    "or has its values in yet other files"
                )
            prepare_h5py(file._get(name), file.label(name))
            holder, name = file._place(name)
            return holder.blob, name

    def _draws_on_others(self, name: str) -> bool:
        dataset = self._get(name)
        with explained(self.path, name):
            creation = dataset.get_create_plist()
        return bool(creation.get_layout() == h5d.VIRTUAL or creation.get_external_count())
