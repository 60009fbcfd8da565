"""The roles of a transform's inputs: a sample to augment, a mask, coordinates or anything else."""

from enum import Enum


class Role(Enum):
    SAMPLE = "sample"
    MASK = "mask"
    #: Boxes or keypoints.
    COORDINATES = "coordinates"
    #: Named as a label: a mask if it has the sample's spatial shape, and otherwise a class.
    LABEL = "label"
    #: A class label, an id, or anything else that passes through.
    OTHER = "other"
