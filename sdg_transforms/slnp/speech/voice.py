"""placeholder"""

from sdg_transforms.slnp.speech.channel import ChannelPerturbation


class VoicePerturbation(ChannelPerturbation):
    effects = ("voice", *ChannelPerturbation.effects)
