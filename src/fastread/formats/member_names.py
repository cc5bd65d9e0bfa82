"""The names in an archive, as unpacking it would read them."""

import posixpath
from collections.abc import Mapping


def plain_name(name: str) -> str:
    """The path from the archive's top, which no ``/`` or ``..`` leads out of."""
    return posixpath.normpath(f"/{name}").lstrip("/")


def link_target(name: str, text: str) -> str:
    """Where the symbolic link `name` points. Outside the archive, that is no plain name."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(plain_name(name)), text))


def follow_links(
    links: Mapping[int, str], numbers: Mapping[str, int]
) -> tuple[dict[int, int], dict[int, str]]:
    """The member that each link leads to; and for those that lead to none, the cause.

    `links` has the links' targets, and `numbers` the members by their plain names.
    """
    ends: dict[int, int | None] = {}
    for link in links:
        chain: set[int] = set()
        end: int | None = link
        while end is not None and end in links and end not in ends and end not in chain:
            chain.add(end)
            end = numbers.get(links[end])
        if end is not None and end in links:
            end = ends.get(end)
        ends |= dict.fromkeys(chain, end)
    broken = {
        link: f"it is a link to {links[link]!r}, which is no file in the archive"
        for link, end in ends.items()
        if end is None
    }
    return {link: end for link, end in ends.items() if end is not None}, broken
