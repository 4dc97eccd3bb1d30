"""Images in NIfTI, TIFF and .npy files. Each format's library is imported when it is needed."""

import gzip
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from clconv.cli.arrangement import CHANNEL, SPATIAL, UNKNOWN, Arrangement
from clconv.cli.volume import Volume
from clconv.core.elements import BFLOAT16, FLOAT32, Floats, element, is_real

FORMATS = {".nii": "NIfTI", ".nii.gz": "NIfTI", ".tif": "TIFF", ".tiff": "TIFF", ".npy": "NumPy"}
#: The module that reads and writes each format.
LIBRARIES = {"NIfTI": "nibabel", "TIFF": "tifffile", "NumPy": "numpy"}


def format_of(path: Path) -> str:
    for suffix, name in FORMATS.items():
        if path.name.lower().endswith(suffix):
            return name
    raise ValueError(f"{path} must end in one of {', '.join(FORMATS)}")


def read(path: Path) -> Volume:
    """The cells are mapped from the file if its format allows that."""
    name = format_of(path)
    reader = {"NIfTI": _read_nifti, "TIFF": _read_tiff, "NumPy": _read_npy}[name]
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    try:
        volume = reader(path)
    except MemoryError:
        raise
    # Each library and each of its codecs has exceptions of its own.
    except Exception as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"cannot read {path} as a {name} file: {reason}") from error
    if not is_real(volume.cells.dtype):
        raise ValueError(f"{path} must hold real numbers, got {volume.cells.dtype}")
    if not volume.cells.size:
        raise ValueError(f"{path} has no cells: its shape is {volume.cells.shape}")
    return volume


def _read_npy(path: Path) -> Volume:
    cells = np.lib.format.open_memmap(path, "r")
    return Volume(cells, (UNKNOWN,) * cells.ndim)


def _read_nifti(path: Path) -> Volume:
    import nibabel

    kinds: Any = (nibabel.Nifti1Image, nibabel.Nifti2Image)
    # Not nibabel.load, which looks for "a.nii" when it is given "a.Nii".
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
        if not (kind := next((k for k in kinds if k.header_class.may_contain_header(start)), None)):
            raise ValueError("it does not start with such a header")
        image = kind.from_file_map(kind.make_file_map({"image": file}), mmap="r")
        # This applies the file's slope and intercept.
        cells = np.asanyarray(image.dataobj)
        # gzip tests its checksum only at the end.
        file.seek(0, os.SEEK_END)
    roles = [SPATIAL if axis < 3 else CHANNEL for axis in range(cells.ndim)]
    if cells.dtype.names:
        cells, roles = structured_to_unstructured(cells), [*roles, CHANNEL]
    spacing = dict(enumerate(map(float, image.header.get_zooms()[:3])))
    unit = {1: "meter", 2: "mm", 3: "micron"}.get(int(image.header["xyzt_units"]) % 8, "unknown")
    return Volume(cells, tuple(roles), spacing, unit, image.affine, image.header)


def _read_tiff(path: Path) -> Volume:
    from clconv.cli import tiff

    return tiff.read(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path in a scratch folder, whose file becomes `path` if the block ends well."""
    final = path.resolve()
    with TemporaryDirectory(prefix=".clconv-", dir=final.parent) as folder:
        draft = Path(folder, path.name.lower())
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            draft.chmod(final.stat().st_mode)
        draft.replace(final)


def write(
    path: Path, result: NDArray[Any], source: Volume, arrangement: Arrangement,
    ratios: Sequence[float], has_channels: bool,
) -> None:  # fmt: skip
    """`result` is (N, C, ...). On each of its spatial axes a cell spans `ratios` of `source`'s."""
    name = format_of(path)
    if name == "NumPy":
        _write_npy(path, arrangement.like_input(result, has_channels))
        return
    cells = arrangement.in_space(result)
    # Other programs read neither truths nor floats of 16 bits from such files.
    row = element(cells.dtype)
    stored = row.bits.dtype if row.is_truth else row.loaded if row.codec else row.dtype
    cells = cells.astype(stored, copy=False)
    each = [dict(zip(arrangement.spatial, ratios)).get(axis, 1.0) for axis in arrangement.space]
    zoom = np.eye(4)
    for at, ratio in enumerate(each):
        # The volume's first edge stays, so the first cell's centre moves.
        zoom[at, at], zoom[at, 3] = ratio, (ratio - 1) / 2
    spacing = [source.spacing.get(axis, 1.0) for axis in arrangement.space]
    affine = np.diag([*spacing, 1, 1, 1][:4]) if source.affine is None else source.affine
    if name == "NIfTI":
        _write_nifti(path, cells, source, affine, zoom, list(np.multiply(each, spacing)))
    else:
        from clconv.cli import tiff

        tiff.write(path, cells, source, arrangement.space, each, affine @ zoom)


def _write_npy(path: Path, cells: NDArray[Any]) -> None:
    """The format has no bfloat16. That goes as float32, in pieces, since it may be mapped."""
    if cells.dtype != BFLOAT16:
        np.save(path, cells)
        return
    header = {"descr": FLOAT32.str, "fortran_order": False, "shape": cells.shape}
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for piece in np.nditer(cells, flags, op_dtypes=[FLOAT32], order="C", buffersize=2**20):
            file.write(np.asarray(piece).tobytes())


def _write_nifti(
    path: Path, cells: NDArray[Any], source: Volume, affine: Floats, zoom: Floats,
    spacing: list[float],
) -> None:  # fmt: skip
    import nibabel

    (batch, channels), header = cells.shape[:2], source.header
    if batch * channels > 1:
        # The first three axes are always those of space.
        cells = cells[(..., *[None] * (5 - cells.ndim))]
    cells = np.moveaxis(cells, (0, 1), (-2, -1))
    cells = cells.squeeze(tuple(axis for axis in (-2, -1) if cells.shape[axis] == 1))
    is_wide = isinstance(header, nibabel.Nifti2Header) or max(cells.shape) >= 2**15
    kind: Any = nibabel.Nifti2Image if is_wide else nibabel.Nifti1Image
    # A new header, so that the input's scaling, type, display range and intent stay behind.
    image = kind(cells, None, dtype=cells.dtype)
    if header is None:
        image.header.set_sform(affine @ zoom, "aligned")
    else:
        if header["qform_code"]:
            image.header.set_qform(header.get_qform() @ zoom, int(header["qform_code"]))
        if header["sform_code"]:
            image.header.set_sform(header.get_sform() @ zoom, int(header["sform_code"]))
    image.header["pixdim"][1 : 1 + len(spacing)] = spacing
    image.header.set_xyzt_units(source.unit)
    image.to_filename(path)
