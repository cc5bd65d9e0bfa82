"""The end of a message about a name that is not there."""

from collections.abc import Iterable


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Such as ``; did you mean 'label'?``, or nothing if none of `names` is close.

    Case does not count, and a name may have been given without its groups.
    """
    import difflib  # only on the way to an error

    whole = {each.casefold(): each for each in names if each != name}
    last = {key.rpartition("/")[2]: each for key, each in reversed(whole.items())}
    spellings = last | whole
    close = difflib.get_close_matches(name.casefold(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""
