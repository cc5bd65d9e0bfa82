"""The commands and their options. Nothing here takes time to import."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from fastread import __version__
from fastread.cli.text import printable
from fastread.runtime.spelling import did_you_mean

COMPRESSIONS = "keep", "none", "gzip", "lzf", "lz4", "zstd"

_EXAMPLES = {
    "inspect": [
        "inspect train.h5",
        "inspect 'shards/*.tfrecord' --json",
        "inspect scan.h5 --patch 64,64,64",
    ],
    "bench": ["bench train.h5 images --batch-size 512", "bench photos/ train --size 224 224"],
    "repack": ["repack train.h5 fast.h5", "repack photos/ packed/ --shard-size 500MB"],
    "cache": ["cache", "cache --clear"],
}
_PATH_HELP = "a file, a URL, a folder of images or shards, or a glob in quotes"
_WRONG_ARGUMENTS = 2  # argparse's own exit status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        line = f"fastread: error: {printable(message)} (see {self.prog} --help)\n"
        self.exit(_WRONG_ARGUMENTS, line)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The options. Exits after `--help`, or with a message if they are wrong."""
    parser = _parser()
    command = next(iter(sys.argv[1:] if argv is None else argv), "-")
    if (
        command not in _EXAMPLES
        and (hint := did_you_mean(command, _EXAMPLES))
        and command[0] != "-"
    ):
        parser.error(f"no command {command!r}{hint}")
    options, extra = parser.parse_known_args(argv)
    if extra:
        hint = "; put a glob in quotes" if os.path.exists(extra[0]) else ""
        parser.error(f"unexpected argument {extra[0]!r}{hint}")
    return options


def _parser() -> _Parser:
    parser = _Parser(
        prog="fastread",
        description="Why is my data slow, and what should I change?",
        epilog=_examples([examples[0] for examples in _EXAMPLES.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastread {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        made = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_examples(_EXAMPLES[name]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        made.add_argument("--json", action="store_true", help="report as JSON")
        return made

    _add_input(command("inspect", "show each array's layout, and what a random row costs"))
    _add_bench(command("bench", "time random batches on this disk, and name the next step"))
    _add_repack(command("repack", "write a copy that suits random rows"))
    cache = command("cache", "show the folder of indexes, unpacked files and remote bytes")
    cache.add_argument("--clear", action="store_true", help="empty it; entries are made again")
    return parser


def _add_input(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help=_PATH_HELP)
    add("name", metavar="NAME", nargs="?", help="an array, a group, a feature or an image split")
    add("--patch", type=_shape, metavar="N,N", help="a sample is a crop of this shape, not a row")
    _add_storage_options(parser)
    add = parser.add_argument_group("for a raw array, which has no header").add_argument
    add("--dtype", help="NumPy's name for it, such as float32 or '>u2'")
    add("--row-shape", type=_shape, default=(), metavar="N,N", help="default: one value a row")
    add("--offset", type=_at_least(0), default=0, metavar="BYTES", help="to skip in each file")


def _add_bench(parser: argparse.ArgumentParser) -> None:
    _add_input(parser)
    add = parser.add_argument
    add("--batch-size", type=_at_least(1), default=256, metavar="N", help="default: 256")
    add("--plot", metavar="FILE", help="draw batch time over the run (needs matplotlib)")
    _add_size(parser, "decode images to this size; otherwise only their bytes are read")


def _add_repack(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help=_PATH_HELP)
    add("target", metavar="TARGET", help="a file, or a folder for several")
    add(
        "--compression",
        choices=COMPRESSIONS,
        default="keep",
        help="default: keep HDF5's, and pack anything else uncompressed",
    )
    add("--shard-size", type=_byte_count, metavar="SIZE", help="of packed files; default: 1GB")
    add("--name", "--split", help="the one HDF5 array or group to change, or an image split")
    add("--records", action="store_true", help="pack TFRecords as bytes, not as features")
    add("--force", action="store_true", help="replace TARGET")
    _add_storage_options(parser)
    _add_size(parser, "pack images decoded to this size, not as their files' bytes")


def _add_size(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--size", type=_at_least(1), nargs=2, metavar=("H", "W"), help=help)


def _add_storage_options(parser: argparse.ArgumentParser) -> None:
    help = "for a URL: fsspec's options, such as '{\"anon\": true}'"
    parser.add_argument("--storage-options", type=_json_object, metavar="JSON", help=help)


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError("it is not a JSON object")  # not shown: it may hold keys


def _examples(lines: Sequence[str]) -> str:
    return "examples:\n" + "\n".join(f"  fastread {line}" for line in lines)


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return convert


def _shape(text: str) -> tuple[int, ...]:
    return tuple(map(_at_least(1), re.split(r"\s*[,x]\s*", text.strip("(), "))))


def _byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if match:
        number, prefix, binary = match.groups()
        unit = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
        if count := int(float(number) * unit):
            return count
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 2GiB")
