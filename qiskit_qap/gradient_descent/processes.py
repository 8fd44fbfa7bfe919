"""Sharing a run among the processes of ``torchrun``. Without it, one process does all."""

from __future__ import annotations

import atexit
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")


class Processes:
    """Each process takes its share of every batch, so their number does not change the result."""

    def __init__(self) -> None:
        if distributed.is_torchelastic_launched() and not distributed.is_initialized():
            distributed.init_process_group("gloo")
            atexit.register(distributed.destroy_process_group)
        self.count = distributed.get_world_size() if distributed.is_initialized() else 1
        self.rank = distributed.get_rank() if distributed.is_initialized() else 0
        self.share = slice(self.rank, None, self.count)

    def add_up(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all processes, in place."""
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def agree(self, value: T) -> T:
        """The first process's ``value``."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values)
        return values[0]
