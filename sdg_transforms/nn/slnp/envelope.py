"""The name under which pickles of the second release find the envelope flow."""

from sdg_transforms.nn.slnp.earlier.envelope import EnvelopePerturbation

__all__ = ["EnvelopePerturbation"]
