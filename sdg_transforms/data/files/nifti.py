"""Orient NIfTI volumes by their affines."""

import itertools
from typing import Any

import numpy as np


def to_slices(values: np.ndarray, nifti: Any, reference: Any) -> np.ndarray:
    """Turn the array (x, y, z, t, c) of a nibabel image into 2D slices, (T, Z, C, H, W).

    It is flipped and transposed onto the voxel grid of the image `reference`, and then to the
    orientation closest to RAS. Z has the coarsest spacing; a tie within 5% gives axial slices.
    """
    from nibabel import affines, orientations

    if not 2 <= values.ndim <= 5:
        raise ValueError(f"it has shape {values.shape}, and so is no image or volume")
    values = values.reshape(*values.shape, *[1] * (5 - values.ndim))
    if nifti is not reference:
        to_reference = np.linalg.inv(reference.affine) @ nifti.affine
        turn = orientations.io_orientation(to_reference)
        remainder = to_reference @ orientations.inv_ornt_aff(turn, values.shape)
        values = orientations.apply_orientation(values, turn)
        _check_grid(values.shape[:3], remainder, reference)
    to_ras = orientations.io_orientation(reference.affine)
    values = orientations.apply_orientation(values, to_ras)
    spacing = affines.voxel_sizes(reference.affine)[np.argsort(to_ras[:, 0])]
    coarse = spacing >= 0.95 * spacing.max()
    across = max(range(3), key=lambda axis: (values.shape[axis] == 1, coarse[axis], axis))
    return np.moveaxis(values, (3, across, 4), (0, 1, 2))


def _check_grid(shape: tuple[int, ...], to_reference: np.ndarray, reference: Any) -> None:
    """Refuse a grid whose corners are over a quarter of a voxel from those of `reference`."""
    grid, name = (*reference.shape, 1)[:3], reference.get_filename()
    if shape != grid:
        raise ValueError(f"it has {shape} voxels, and {name} has {grid}. Resample it to match")
    corners = np.array(list(itertools.product(*((0, side - 1) for side in grid), [1])))
    if (offset := np.abs(corners @ to_reference.T - corners).max()) > 0.25:
        raise ValueError(
            f"its affine and that of {name} disagree by up to {offset:.3g} voxels. Resample it "
            "onto that grid or, if its header is wrong, save it with that file's affine"
        )
