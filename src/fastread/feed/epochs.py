"""Keeps track of which epoch a pass belongs to, and how far it has come."""

from dataclasses import dataclass


@dataclass
class Pass:
    """One `for` loop over a sampler or loader. Whoever hands out its batches counts them."""

    epoch: int
    start: int = 0  # the position in the epoch at which it begins
    delivered: int = 0  # batches
    begun: bool = False
    finished: bool = False


class Epochs:
    """`current` is the latest pass, or the one that is about to begin."""

    def __init__(self) -> None:
        self.current = Pass(0)
        self._restored: Pass | None = None
        self._chosen: int | None = None  # by the user, since a framework last set the epoch
        self._count: int | None = None  # the framework's latest
        self._lead = 0  # how far the epochs are ahead of that count

    def begin(self) -> Pass:
        if self.current.begun:
            self.current = Pass(self.current.epoch + 1)
        self.current.begun = True
        return self.current

    def finish(self, ended: Pass) -> None:
        ended.finished = True
        self._restored = None

    def set(self, epoch: int) -> None:
        """Makes `epoch` the next pass. A restored position holds until a pass runs to its end."""
        self._chosen = epoch
        if self._restored and self._restored.epoch == epoch:
            self.current = Pass(epoch, self._restored.start)
        else:
            self.current, self._restored = Pass(epoch), None

    def follow(self, count: int) -> None:
        """As `set`, for a framework's count of epochs, which may start from 0 in a resumed run."""
        if self._chosen is not None:
            self._lead = max(self._chosen - count, 0)
        elif count == self._count and self.current.finished and not self.current.delivered:
            self._lead += 1  # Accelerate does not count an empty pass
        self.set(count + self._lead)
        self._chosen, self._count = None, count

    def restore(self, epoch: int, position: int) -> None:
        self.current = self._restored = Pass(epoch, position)
        self._chosen = epoch

    def unfinished(self) -> Pass:
        """The pass that a run resumed now would go on with."""
        return Pass(self.current.epoch + 1) if self.current.finished else self.current
