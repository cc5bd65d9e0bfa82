"""``fastread repack``: a copy that suits random rows, checked before it gets its name."""

import os
from argparse import Namespace
from functools import partial
from pathlib import Path

from fastread.cli.output import MOST_ROWS_SHOWN, Page, print_json
from fastread.cli.repack import child, pack, rechunk
from fastread.cli.repack.placing import Target
from fastread.cli.subject import Subject
from fastread.runtime.progress import counted, size_in_words

_HDF5_SUFFIXES = ".h5", ".hdf5", ".hdf", ".he5"
_DEFAULT_SHARD_BYTES = 10**9


def execute(options: Namespace) -> None:
    subject = Subject.find(options.source, options.name, options.size, options.storage_options)
    if options.records and subject.format != "TFRecord":
        raise ValueError(f"--records is for TFRecords, which {subject.given} is not")
    if subject.format == "HDF5":
        target, changes = _rechunk(subject, options)
    else:
        target, changes = _pack(subject, options), []

    files = sorted(target.path.iterdir()) if target.is_folder else [target.path]
    size = sum(file.stat().st_size for file in files)
    suffix = os.path.splitext(files[0])[1]
    pattern = os.path.join(options.target, f"*{suffix}") if target.is_folder else options.target
    if options.json:
        listed = list(map(str, files))
        changed = [{"name": name, "before": old, "after": new} for name, old, new in changes]
        print_json({"open": pattern, "files": listed, "bytes": size, "changed": changed})
        return

    page = Page()
    page.line(f"Wrote and checked {pattern}: {counted(len(files), 'file')}, {size_in_words(size)}")
    if changes:
        distinct = list(dict.fromkeys(changes))
        page.table(["Name", "Before", "After"], distinct[:MOST_ROWS_SHOWN])
        if hidden := distinct[MOST_ROWS_SHOWN:]:
            page.line(f"and {len(hidden):,} more; --json lists them all")
        page.line()
        page.line("These suit random rows. Crops may be slower: `fastread inspect --patch` tells.")
    elif subject.format == "HDF5":
        page.line("No array needed another layout, so it reads no faster than the source.")
    else:
        page.line(f"Read it with fastread.open({pattern!r})")


def _rechunk(subject: Subject, options: Namespace) -> tuple[Target, list[tuple[str, str, str]]]:
    if subject.is_remote:
        raise ValueError(f"an HDF5 file is repacked from a local copy; download {subject.given}")
    if options.shard_size:
        raise ValueError("--shard-size is for packing; an HDF5 file stays one file")
    sources = {os.path.basename(path): path for path in subject.paths}
    if len(sources) < len(subject.paths):
        raise ValueError(f"{subject.given} matches files of one name; repack one folder at a time")
    is_folder = len(sources) > 1 or os.path.isdir(subject.given)
    target = Target(options.target, is_folder, subject.paths, options.force, sources.__contains__)
    changes = []
    with target.staged() as staged:
        for name, source in sources.items():
            final, partial_file = (p / name if is_folder else p for p in (target.path, staged))
            job = partial(
                rechunk.rewrite, source, partial_file, final, subject.name, options.compression
            )
            changes += child.in_child(f"repacking {name}", job)
    return target, changes


def _pack(subject: Subject, options: Namespace) -> Target:
    is_folder = Path(options.target).suffix.lower() not in _HDF5_SUFFIXES
    if options.shard_size and not is_folder:
        raise ValueError(f"--shard-size makes several files, so {options.target} must be a folder")
    shard_bytes = (options.shard_size or _DEFAULT_SHARD_BYTES) if is_folder else None
    target = Target(options.target, is_folder, subject.paths, options.force, pack.is_shard_name)
    with pack.open_source(subject, options.records) as source, target.staged() as staged:
        job = partial(pack.write, source, staged, shard_bytes, options.compression)
        child.in_child(f"packing {subject.given}", job)
    return target
