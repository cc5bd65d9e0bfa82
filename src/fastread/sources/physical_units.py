"""Whether two spellings, as the CF conventions and UDUNITS allow them, are one unit."""

import functools
import re
from collections import Counter

# Each symbol, with its names in lower case. A name may also take a plural s.
_NAMES = {
    "m": "meter metre",
    "g": "gram",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "d": "day",
    "week": "",
    "month": "",
    "yr": "year",
    "K": "kelvin degk degreek degreesk degreekelvin degreeskelvin °k",
    "degC": "celsius degc degreec degreesc degreecelsius degreescelsius °c ℃",
    "degF": "fahrenheit degf degreef degreesf degreefahrenheit degreesfahrenheit °f",
    "degree": "deg °",
    "degree_north": "degreenorth degreesnorth degreen degreesn",
    "degree_east": "degreeeast degreeseast degreee degreese",
    "rad": "radian",
    "sr": "steradian",
    "Pa": "pascal",
    "bar": "",
    "N": "newton",
    "J": "joule",
    "W": "watt",
    "V": "volt",
    "A": "ampere",
    "Hz": "hertz",
    "L": "l liter litre",
    "mol": "mole",
    "count": "",
    "kt": "knot",
    "%": "percent",
    "1": "dimensionless unitless none fraction",
}
_PREFIXES = {
    "": "",
    "kilo": "k",
    "hecto": "h",
    "centi": "c",
    "milli": "m",
    "micro": "u",
    "nano": "n",
}
_SYMBOLS = {
    long + name: short + symbol
    for long, short in _PREFIXES.items()
    for symbol, names in _NAMES.items()
    for name in [*names.split(), *[symbol] * (len(symbol) > 2 and symbol.islower())]
}
_SAME_SYMBOLS = {"mbar": "hPa", "mb": "hPa", "msec": "ms", "usec": "us", "nsec": "ns"}
_TOKEN = re.compile(
    r"(?P<word>\d+(?:\.\d*)?(?:e[-+]?\d+)?|[^\s\d()/*.·^+-]+|[()/])"
    r"(?:(?<![(/])(?:\^|\*\*)?(?P<power>[-+]?\d+))?"
)
_SUPERSCRIPTS = str.maketrans("⁻¹²³µμ", "-123uu")


@functools.lru_cache(maxsize=256)
def factors_of(units: str) -> frozenset[tuple[str, int]]:
    """Symbols and their powers: the same for ``m/s``, ``m s**-1`` and ``meters per second``."""
    # Even where the unit has no fixed length, a date may be spelt with or without its zeros.
    if len(since := re.split(r"(?i)\s+since\s+", units, maxsplit=1)) == 2:
        date = re.sub(
            r"( 0)+$", "", " ".join(n.lstrip("0") or "0" for n in re.findall(r"\d+", since[1]))
        )
        return factors_of(since[0]) | {(f"since {date}", 1)}
    text = re.sub(r"(?i)\b(deg(?:rees?)?) +(?=[cfk]\b|cel|kel|fah|north|east)", r"\1", units)
    text = re.sub(r"\bper\b", "/", text.translate(_SUPERSCRIPTS))
    powers: Counter[str] = Counter()
    outer: list[tuple[Counter[str], int]] = []
    sign = 1
    for word, power in _TOKEN.findall(text):
        if word == "(":
            outer.append((powers, sign))
            powers = Counter()
        elif word == ")" and outer:
            inner, (powers, sign) = powers, outer.pop()
            powers.update({name: each * sign * int(power or 1) for name, each in inner.items()})
        elif word != "/":
            powers[symbol_of(word)] += sign * int(power or 1)
        sign = -1 if word == "/" else 1
    return frozenset((name, power) for name, power in powers.items() if power and name != "1")


def symbol_of(word: str) -> str:
    if word[0].isdigit():
        return f"{float(word):g}"
    name = word.lower().replace("_", "")
    symbol = _SYMBOLS.get(name) or (len(name) > 2 and _SYMBOLS.get(name.removesuffix("s"))) or word
    return _SAME_SYMBOLS.get(symbol, symbol)
