"""Save and restore the state of a GEADA fit as a flat dict of tensors."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from sdg_transforms.pretrain.geada.trainer import JointTrainer
from sdg_transforms.pretrain.loop import State


def prefixed(prefix: str, state: Mapping[str, Tensor]) -> State:
    return {f"{prefix}/{name}": tensor for name, tensor in state.items()}


def section(prefix: str, state: State) -> State:
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in state.items() if name.startswith(start)}


def network_state(trainer: JointTrainer) -> State:
    """Copy the generator's and the classifier's weights to the CPU."""
    state = prefixed("generator", trainer.generator.state_dict())
    state |= prefixed("classifier", trainer.classifier.state_dict())
    return {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}


def restore_networks(trainer: JointTrainer, state: State) -> None:
    trainer.generator.load_state_dict(section("generator", state))
    trainer.classifier.load_state_dict(section("classifier", state))


def training_state(trainer: JointTrainer) -> State:
    state = network_state(trainer)
    state |= {"cache/q": trainer.cache.probabilities, "cache/updated": trainer.cache.updated}
    for name, optimiser in trainer.optimisers.items():
        for index, moments in optimiser.state_dict()["state"].items():
            state |= prefixed(f"{name}-optimiser/{index}", moments)
    return state


def restore_training(trainer: JointTrainer, state: State) -> None:
    restore_networks(trainer, state)
    trainer.cache.probabilities, trainer.cache.updated = state["cache/q"], state["cache/updated"]
    for name, optimiser in trainer.optimisers.items():
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        moments: dict[int, State] = defaultdict(dict)
        for key, tensor in section(f"{name}-optimiser", state).items():
            index, moment = key.split("/")
            weight = weights[int(index)]
            # Fused optimisers need each moment in the memory layout of its weight.
            laid_out = torch.empty_like(weight).copy_(tensor) if moment != "step" else tensor
            moments[int(index)][moment] = laid_out
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
