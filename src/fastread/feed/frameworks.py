"""What Lightning and Accelerate do to a loader without telling it.

Neither has a hook for a loader, so these functions look at who is calling. They import neither.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from fastread.runtime.launchers import launched_world_size

_FRAMEWORKS = {
    "accelerate": "Accelerate",
    "lightning": "Lightning",
    "lightning_fabric": "Lightning",
    "pytorch_lightning": "Lightning",
}
_USE_DATALOADER = "Give the source and the sampler's options to fastread.torch.DataLoader instead."


class BatchSamplerAttributes:
    """What the frameworks look for in a `Sampler` that is a loader's `batch_sampler`.

    They are not properties, since a user's subclass may assign to these names.
    """

    if not TYPE_CHECKING:  # or any name would pass for an attribute

        def __getattr__(self, name):
            if name == "sampler":  # on which they call set_epoch
                return self
            if name == "drop_last":
                return self._batching.drop_last
            # Without a batch size, Lightning predicts with the sampler as it is.
            if name == "batch_size" and not _lightning_is_predicting():
                _check_sharding(self)
                return self._batching.batch_size
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def calling_framework() -> str | None:
    """The framework whose own code called into fastread, if one did."""
    return _framework_of(next(_outer_frames(), None))


def under_lightning() -> bool:
    """Whether Lightning is among the callers."""
    return any(_framework_of(frame) == "Lightning" for frame in _outer_frames())


def accelerates_loader() -> Any:
    """The loader from ``accelerator.prepare`` that is among the callers, or None."""
    callers = (f.f_locals.get("self") for f in _outer_frames() if _framework_of(f) == "Accelerate")
    return next((caller for caller in callers if hasattr(caller, "end_of_dataloader")), None)


def realign_lightning(batches: int, left: int) -> None:
    """If Lightning is restoring a checkpoint, tells it that `left` of an epoch's `batches` remain.

    It goes on counting from the saved run's steps, and ends the epoch at the new loader's length.
    With more ranks or larger batches it would drop rows, and with fewer skip the validation.
    """
    for frame in _outer_frames():
        if _framework_of(frame) and frame.f_code.co_name == "_load_combined_loader_states":
            loop = frame.f_locals["self"]
            _reopen_epoch(loop.epoch_progress)
            # Otherwise limit_train_batches or a longer loader decides where the epoch ends.
            if max(loop._combined_loader.limits) == batches:
                progress = loop.epoch_loop.batch_progress.current
                shift = batches - left - progress.ready
                for count in ("ready", "started", "processed", "completed"):
                    setattr(progress, count, getattr(progress, count) + shift)
            return


def _reopen_epoch(progress: Any) -> None:
    """Lightning counts an epoch as over once `max_steps` has stopped it, yet resumes at its step.

    It would take that epoch's remaining steps from the start of the next one's order.
    """
    for counts in (progress.current, progress.total):
        if counts.processed == counts.ready:
            counts.processed = counts.completed = counts.ready - 1


def _check_sharding(sampler: Any) -> None:
    """A framework asks for the batch size when it is about to share the batches out."""
    framework = calling_framework()
    if framework == "Lightning":
        raise TypeError(f"Lightning can't shard a fastread.Sampler. {_USE_DATALOADER}")
    if framework == "Accelerate" and launched_world_size() > 1:
        if sampler.world_size > 1:
            raise ValueError(
                f"Accelerate would shard this Sampler's share again. {_USE_DATALOADER}"
            )
        if not sampler._seed_agreed:
            raise ValueError(
                "Accelerate shards this Sampler, which then needs the same seed on every rank. "
                + _USE_DATALOADER
            )
        sampler._check_window()


def _lightning_is_predicting() -> bool:
    caller = next(_outer_frames(), None)
    return bool(caller and _framework_of(caller) and caller.f_locals.get("is_predicting"))


def _outer_frames() -> Iterator[FrameType]:
    """The callers that are not fastread's own, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if _package_of(frame) != "fastread":
            yield frame
        frame = frame.f_back


def _framework_of(frame: FrameType | None) -> str | None:
    return _FRAMEWORKS.get(_package_of(frame)) if frame else None


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
