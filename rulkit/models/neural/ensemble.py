"""Independent copies of one module. Inputs and outputs have the members along their first axis."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state


def _tensors_of(network: nn.Module) -> dict[str, Tensor]:
    """Its parameters and buffers. Empty ones hold nothing to keep."""
    named = *network.named_parameters(), *network.named_buffers()
    return {name: tensor for name, tensor in named if tensor.numel()}


class Looped(nn.ModuleList):
    """The members one after another, which any module allows."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.stack([member(*own) for member, *own in zip(self, *inputs, strict=True)])

    def weights(self) -> dict[str, Tensor]:
        """Return every parameter and buffer, with the members along its first dimension."""
        each = [_tensors_of(member) for member in self]
        return {name: torch.stack([own[name].detach() for own in each]) for name in each[0]}

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Copy in what :meth:`weights` returned."""
        for place, member in enumerate(self):
            for name, tensor in _tensors_of(member).items():
                tensor.copy_(weights[name][place])


class Stacked(nn.Module):
    """The members at once: their weights are stacked, and ``vmap`` batches each operation."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        parameters, buffers = stack_module_state(list(members))
        self.names = [*parameters, *buffers]
        self.stacks = nn.ParameterList(
            nn.Parameter(stack, stack.requires_grad) for stack in (parameters | buffers).values()
        )
        self.selected: Tensor | None = None
        """The places of the members that the inputs are for. None is all of them."""
        # The template is no attribute, so that its own weights do not count as parameters.
        template = copy.deepcopy(members[0])
        self._set_mode = template.train
        self._call = torch.vmap(partial(functional_call, template))

    def forward(self, *inputs: Tensor) -> Tensor:
        self._set_mode(self.training)
        weights = dict(zip(self.names, self.stacks, strict=True))
        if self.selected is not None:
            weights = {name: own.index_select(0, self.selected) for name, own in weights.items()}
        return self._call(weights, inputs)

    def weights(self) -> dict[str, Tensor]:
        """Return every parameter and buffer, with the members along its first dimension."""
        return {name: stack.detach() for name, stack in zip(self.names, self.stacks, strict=True)}


def can_stack(network: nn.Module, x: Tensor) -> bool:
    """Whether copies of a network can train as a :class:`Stacked`, tried on the batch ``x``.

    They cannot if ``vmap`` lacks one of its operations, if it draws random numbers, which would
    depend on its place in the stack, or if it keeps running statistics.
    """
    tried = copy.deepcopy(network).train()
    tried(x)
    if not all(map(torch.equal, tried.buffers(), network.buffers())):
        return False
    pair = Stacked([network, network])
    both = torch.stack([x, x])
    try:
        # For an operation that it cannot batch, vmap may fall back to a slow loop with a warning.
        with warnings.catch_warnings(record=True, action="always") as remarks:
            pair.train()(both).sum().backward()
            with torch.no_grad():
                pair.eval()(both)
    except (RuntimeError, AttributeError, AssertionError):
        return False
    return not remarks
