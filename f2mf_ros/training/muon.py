"""Muon (Jordan et al., 2024): orthogonalised momentum, so that a layer learns in all directions at once."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from f2mf_ros.inference.cpu import has_bf16

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the published quintic, which takes every singular value to near one
ITERATIONS = 5
ADAM_STEP_SIZE = 0.2  # the usual root mean square of AdamW's update, so that one learning rate serves both
NARROWEST = 8  # A layer with fewer channels than this is an input or an output, which Muon does not suit.


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if matrix.is_cuda or has_bf16() else torch.float32)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(torch.optim.AdamW):
    """Muon for the hidden convolutions, and AdamW for all else. A learning rate may be a tensor."""

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        gradients = {}
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.dim() != 4 or min(weight.shape[:2]) < NARROWEST:
                    continue
                gradients[weight], weight.grad = weight.grad, None  # AdamW passes over it.
                if not (state := self.state[weight]):
                    state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}  # AdamW loads a `step`
                gradient = gradients[weight].nan_to_num(0, 0, 0)  # One overflow must not stay in the momentum.
                ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                update = orthogonalised(ahead.flatten(1))
                update = update.reshape(weight.shape) * (ADAM_STEP_SIZE * math.sqrt(max(update.shape)))
                weight.sub_(update.add_(weight, alpha=group["weight_decay"]).mul_(group["lr"]))
        super().step()
        for weight, gradient in gradients.items():
            weight.grad = gradient
