"""The default optimiser."""

from __future__ import annotations

from inspect import unwrap

import torch
from torch.optim import Adam


class EagerAdam(Adam):
    """torch's Adam without its guards against ``torch.compile``, whose import takes most of a second."""

    add_param_group = unwrap(Adam.add_param_group)
    zero_grad = unwrap(Adam.zero_grad)
    state_dict = unwrap(Adam.state_dict)
    step = torch.no_grad()(unwrap(Adam.step))
