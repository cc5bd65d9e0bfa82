"""fastread for PyTorch, Lightning and Accelerate."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastread.torch needs PyTorch: pip install torch", name="torch"
    ) from error

from fastread.torch.dataloader import DataLoader
from fastread.torch.dataset import Dataset
from fastread.torch.tensors import pinned

__all__ = ["DataLoader", "Dataset", "pinned"]
