"""What a case measured, and the targets that it is held to."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

FORMAT_VERSION = 1  # of the JSON

Level = Literal["floor", "goal"]
"""A floor is the least that counts as working; a goal is for tuning."""


class Unavailable(Exception):
    """A case or a contender can't run here. It is skipped, and the message is shown."""


@dataclass
class Timing:
    """One contender's batches."""

    seconds: list[float] = field(default_factory=list)
    first_seconds: list[float] = field(default_factory=list)  # opening and the first batch
    cpu_seconds: float = 0.0  # of all this process's threads
    device_bytes: int = 0
    wanted_bytes: int = 0
    peak_bytes: int | None = None  # growth of RssAnon over opening and two batches

    @property
    def p50(self) -> float:
        return float(np.median(self.seconds))

    @property
    def mean(self) -> float:
        return float(np.mean(self.seconds))

    def summary(self) -> dict[str, float | None]:
        batches = len(self.seconds)
        return {
            "batches": batches,
            "p50_ms": 1e3 * self.p50,
            "p99_ms": 1e3 * float(np.percentile(self.seconds, 99)),
            "mean_ms": 1e3 * self.mean,
            "first_ms": 1e3 * float(np.median(self.first_seconds)) if self.first_seconds else None,
            "cpu_ms": 1e3 * self.cpu_seconds / batches if self.cpu_seconds else None,
            "read_over_wanted": self.device_bytes / self.wanted_bytes
            if self.wanted_bytes
            else None,
            "peak_mb": None if self.peak_bytes is None else self.peak_bytes / 1e6,
        }


@dataclass(frozen=True)
class Check:
    """A measured value against its target. `value` is None if a contender did not run."""

    label: str
    value: float | None
    relation: Literal[">=", "<="]
    target: float
    level: Level

    @property
    def verdict(self) -> Literal["met", "missed", "skipped"]:
        if self.value is None:
            return "skipped"
        met = self.value >= self.target if self.relation == ">=" else self.value <= self.target
        return "met" if met else "missed"


@dataclass
class Result:
    """The outcome of one case.

    A contender named "peer:way" is one of that peer's ways to read; "peer" stands for the fastest.
    """

    timings: dict[str, Timing] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)  # the label carries the unit
    checks: list[Check] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # who, and why
    statistic: Literal["p50", "mean"] = "p50"  # what ratios are taken of

    @property
    def misses_a_floor(self) -> bool:
        return any(check.level == "floor" and check.verdict == "missed" for check in self.checks)

    def time(self, name: str) -> float | None:
        """Seconds a batch for a contender, or for a peer at its best; None if it did not run."""
        return min(
            (
                float(getattr(timing, self.statistic))
                for contender, timing in self.timings.items()
                if name in (contender, peer_of(contender))
            ),
            default=None,
        )

    def speedup(self, peer: str, *, of: str = "fastread") -> float | None:
        theirs, ours = self.time(peer), self.time(of)
        return None if theirs is None or ours is None else theirs / ours

    def expect_speedup(
        self, peer: str, target: float, level: Level = "floor", *, of: str = "fastread"
    ) -> None:
        self.expect_at_least(f"{of} over {peer}", self.speedup(peer, of=of), target, level)

    def expect_at_least(
        self, label: str, value: float | None, target: float, level: Level = "floor"
    ) -> None:
        self.checks.append(Check(label, value, ">=", target, level))

    def expect_at_most(
        self, label: str, value: float | None, target: float, level: Level = "floor"
    ) -> None:
        self.checks.append(Check(label, value, "<=", target, level))

    def to_json(self) -> dict[str, Any]:
        return {
            "statistic": self.statistic,
            "timings": {name: timing.summary() for name, timing in self.timings.items()},
            "figures": self.figures,
            "checks": [asdict(check) | {"verdict": check.verdict} for check in self.checks],
            "skipped": self.skipped,
        }


def peer_of(contender: str) -> str:
    return contender.partition(":")[0]
