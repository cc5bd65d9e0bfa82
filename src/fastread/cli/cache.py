"""``fastread cache``: the folder of indexes, unpacked files and remote bytes."""

from argparse import Namespace
from dataclasses import asdict

from fastread.cli.output import Page, print_json
from fastread.runtime.progress import counted, size_in_words
from fastread.store import cache_folder, disk_cache

_MOST_ROWS_SHOWN = 100  # each remote image is an entry


def execute(options: Namespace) -> None:
    freed = cache_folder.clear() + disk_cache.clear() if options.clear else 0
    folder, entries = cache_folder.folder(), cache_folder.entries() + disk_cache.entries()
    total = sum(entry.size for entry in entries)
    if options.json:
        listed = [asdict(entry) | {"path": str(entry.path)} for entry in entries]
        print_json({"folder": str(folder), "bytes": total, "freed_bytes": freed, "entries": listed})
        return

    page = Page()
    page.line(str(folder), "bold")
    if options.clear:
        page.line(f"Freed {size_in_words(freed)}.")
    elif not entries:
        page.line("It holds nothing.")
    else:
        shown = entries
        if len(entries) > _MOST_ROWS_SHOWN:
            shown = sorted(entries, key=lambda entry: -entry.size)[:_MOST_ROWS_SHOWN]
            page.line(f"These are the {_MOST_ROWS_SHOWN} largest; --json lists them all.")
        rows = ([entry.source, entry.kind, size_in_words(entry.size)] for entry in shown)
        page.table(["Made from", "Kind", "Size"], rows, numeric=["Size"])
        page.line()
        page.line(f"{size_in_words(total)} in {counted(len(entries), 'file')}; --clear frees them.")
