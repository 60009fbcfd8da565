"""Orient NIfTI volumes by their affines."""

import itertools
from typing import Any

import numpy as np

from sdg_transforms._core.messages import import_extra

#: Spacings within this fraction of the coarsest count as equal to it.
_SAME_SPACING = 0.05
#: Two grids match if their corners are at most this far apart, in voxels.
_SAME_PLACE = 0.25


def to_slices(values: np.ndarray, nifti: Any, reference: Any) -> np.ndarray:
    """Turn a NIfTI array (x, y, z, t, c) into a stack of 2D slices, (T, Z, C, H, W).

    `nifti` is the nibabel image that `values` came from. They are flipped and transposed onto the
    voxel grid of the nibabel image `reference`, and then to the orientation closest to RAS (right,
    anterior, superior). The slice axis Z has the coarsest spacing; a tie gives axial slices.
    """
    nibabel = import_extra("nibabel", "medical")
    if not 2 <= values.ndim <= 5:
        raise ValueError(f"it has shape {values.shape}, and so is no image or volume")
    values = values.reshape(*values.shape, *[1] * (5 - values.ndim))
    if nifti is not reference:
        values = _onto_grid(values, np.linalg.inv(reference.affine) @ nifti.affine, reference)
    to_ras = nibabel.io_orientation(reference.affine)
    values = nibabel.apply_orientation(values, to_ras)
    spacing = nibabel.affines.voxel_sizes(reference.affine)[np.argsort(to_ras[:, 0])]
    coarse = spacing >= (1 - _SAME_SPACING) * spacing.max()
    across = max(range(3), key=lambda axis: (values.shape[axis] == 1, coarse[axis], axis))
    return np.moveaxis(values, (3, across, 4), (0, 1, 2))


def _onto_grid(values: np.ndarray, to_reference: np.ndarray, reference: Any) -> np.ndarray:
    """Flip and swap axes to match `reference`, or raise if the two voxel grids differ."""
    nibabel = import_extra("nibabel", "medical")
    turn = nibabel.io_orientation(to_reference)
    rest = to_reference @ nibabel.orientations.inv_ornt_aff(turn, values.shape)
    values = nibabel.apply_orientation(values, turn)
    grid = (*reference.shape, 1)[:3]
    if values.shape[:3] != grid:
        raise ValueError(
            f"it has {values.shape[:3]} voxels, and {reference.get_filename()} has {grid}. "
            "Resample it onto that grid"
        )
    corners = np.array(list(itertools.product(*((0, side - 1) for side in grid))))
    offset = np.abs(nibabel.affines.apply_affine(rest, corners) - corners).max()
    if offset > _SAME_PLACE:
        raise ValueError(
            f"its affine and that of {reference.get_filename()} disagree by up to {offset:.3g} "
            "voxels. Resample it onto that grid or, if its header is wrong, save it with that "
            "file's affine"
        )
    return values
