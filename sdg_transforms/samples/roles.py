"""What an item of a call can be."""

from enum import Enum


class Role(Enum):
    SAMPLE = "sample"
    MASK = "mask"
    #: Boxes or keypoints.
    COORDINATES = "coordinates"
    #: A mask if it has the sample's spatial shape, and else a class. Only a key says this.
    LABEL = "label"
    #: A class label, an id, or anything else that passes through.
    OTHER = "other"
