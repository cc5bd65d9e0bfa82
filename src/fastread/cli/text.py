"""Values as words. Nothing here takes time to import."""

import os

# What the library raises on purpose, with a message that is meant for the user.
_EXPECTED = OSError, ValueError, KeyError, TypeError, ImportError, IndexError
# The library's messages name its functions and parameters; here there are options.
_OPTION_FOR = {
    "use fastread.open_raw": "inspect and bench take its --dtype and --row-shape",
    "give its folder to fastread.open_images": "give its folder",
    "choose one with split=.": "give the name of one.",
    "give classes=, or open its parent with split=": "give its parent and the name ",
    "so leave split out": "so give no name",
}


def printable(text: str) -> str:
    """`text` with all that a terminal would obey or choke on written out, as in ``\\x1b``."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def explain(error: BaseException) -> str:
    """An error as one sentence."""
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        message = place + error.strerror
    elif isinstance(error, KeyError) and error.args:
        message = str(error.args[0])
    elif not isinstance(error, _EXPECTED):
        message = f"{type(error).__name__}: {message}"
    for wording, option in _OPTION_FOR.items():
        message = message.replace(wording, option)
    return message


def times(factor: float) -> str:
    """A ratio, such as "1.5x" or "1,563x"."""
    return f"{factor:,.0f}x" if factor >= 9.95 else f"{factor:.1f}x"


def duration(seconds: float) -> str:
    """A time to three digits, such as "1.25 ms"."""
    if seconds >= 99.95:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"
