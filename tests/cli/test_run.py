"""clconv run."""

import gzip
import os
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from graph.sliding_models import mirror, mirror_model, model_of, slid, thinning_nodes
from helpers import assert_close
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from PIL import Image

import clconv
from clconv.cli import formats, voxels
from clconv.cli import run as command
from clconv.cli.arrangement import arrange
from clconv.cli.main import main
from clconv.graph.model import Port

SOLID, FLAT = [1, 1, "d", "h", "w"], ["n", "c", "h", "w"]
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])


@pytest.fixture
def run(native, tmp_path, monkeypatch):
    """In an empty folder, and on the tests' context, whose kernels are built."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "open_context", lambda args: native)

    def run(model, *arguments):
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        return main(["run", "model.onnx", *arguments])

    return run


@pytest.fixture
def cells(rng):
    return rng.standard_normal((6, 8, 10)).astype("float32")


def both(cells):
    return mirror(cells[None, None])[0]


def halving():
    return model_of(thinning_nodes(3, "x", "y"), SOLID)


def test_nifti_keeps_its_place_but_not_its_scaling(run, rng):
    stored = rng.integers(-99, 99, (6, 8, 10, 1)).astype(">i2")
    image = nibabel.Nifti1Image(stored, AFFINE, nibabel.Nifti1Header(endianness=">"), dtype=">i2")
    image.header.set_slope_inter(0.5, 7)
    image.header.set_xyzt_units("mm")
    image.header["cal_max"] = 50
    image.set_qform(np.diag([1.5, 2, 3, 1]), "scanner")
    image.to_filename("x.nii.gz")
    os.rename("x.nii.gz", "X.Nii.GZ")
    assert run(mirror_model(SOLID), "X.Nii.GZ", "Y.Nii") == 0
    with open("Y.Nii", "rb") as file:
        got = nibabel.Nifti1Image.from_bytes(file.read())
    assert_array_equal(got.get_fdata(), np.moveaxis(both(stored[..., 0] * 0.5 + 7), 0, -1))
    assert_allclose(got.affine, AFFINE)
    assert_allclose(got.get_qform(), np.diag([1.5, 2, 3, 1]))
    assert got.get_data_dtype() == "float32" and got.header["cal_max"] == 0
    assert got.header.get_zooms()[:3] == (1.5, 2, 3) and got.header.get_xyzt_units()[0] == "mm"


def pooling(taps, stride):
    options = {"kernel_shape": [taps] * 3, "strides": [stride] * 3}
    return model_of([helper.make_node("MaxPool", ["x"], ["y"], **options)], SOLID)


def same(shape=SOLID):
    return model_of([helper.make_node("Identity", ["x"], ["y"])], shape)


@pytest.mark.parametrize("flags", [[], ["--window", "4"]])
def test_odd_lengths_keep_a_whole_ratio(run, cells, flags):
    nibabel.Nifti1Image(cells[:5, :7, :9], AFFINE).to_filename("x.nii")
    assert run(halving(), "x.nii", "y.nii", *flags) == 0
    assert nibabel.load("y.nii").header.get_zooms() == (3, 4, 6)


def test_a_cropped_output_goes_whole_to_npy_only(run, cells, capsys):
    np.save("x.npy", cells)
    for rest in ("y.nii", "y.tif", "y.npy --window 6", "y.npy --preview y.png"):
        with clconv.profile() as launches:
            assert run(pooling(3, 1), "x.npy", *rest.split()) == 1
        assert "may be cropped" in capsys.readouterr().err and not launches
    assert run(pooling(3, 1), "x.npy", "y.npy") == 0 and np.load("y.npy").shape == (4, 6, 8)


def test_a_coarser_output_covers_the_same_region(run, cells):
    nibabel.Nifti1Image(cells, AFFINE).to_filename("x.nii")
    assert run(halving(), "x.nii", "y.nii.gz") == 0
    got = nibabel.load("y.nii.gz")
    assert_array_equal(got.get_fdata(), cells[::2, ::2, ::2])
    assert_allclose(got.affine @ [-0.5, -0.5, -0.5, 1], AFFINE @ [-0.5, -0.5, -0.5, 1])
    assert got.header.get_zooms() == (3, 4, 6)


def test_the_affine_survives_a_tiff(run, cells):
    nibabel.Nifti1Image(cells, AFFINE).to_filename("x.nii")
    assert run(same(), "x.nii", "y.tif") == run(same(), "y.tif", "z.nii") == 0
    assert_array_equal(tifffile.imread("y.tif"), cells)
    got = nibabel.load("z.nii")
    assert_allclose(got.affine, AFFINE)
    assert got.header.get_zooms() == (1.5, 2, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"spacing": 3, "unit": "um"}},
        {
            "imagej": True,
            "resolution": ((1, 250), (2000, 1)),
            "metadata": {"spacing": 3, "unit": "nm", "yunit": "mm", "zunit": "um"},
        },
        {
            "ome": True,
            "compression": "zlib",
            "byteorder": ">",
            "metadata": {
                "PhysicalSizeZ": 0.003,
                "PhysicalSizeZUnit": "mm",
                "PhysicalSizeY": 0.5,
                "PhysicalSizeX": 250,
                "PhysicalSizeXUnit": "nm",
            },
        },
    ],
)
def test_a_tiffs_spacing_is_kept(run, cells, options):
    options = {**options, "metadata": {"axes": "ZYX", **options["metadata"]}}
    tifffile.imwrite("x.TIFF", cells, **options)
    assert run(halving(), "x.TIFF", "y.nii") == run(mirror_model(SOLID), "x.TIFF", "y.tif") == 0
    header = nibabel.load("y.nii").header
    assert header.get_zooms() == (6, 1, 0.5) and header.get_xyzt_units()[0] == "micron"
    with tifffile.TiffFile("y.tif") as file:
        assert file.series[0].axes == "ZCYX" and file.pages[0].resolution == (4, 2)
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (3, "micron")
        assert_array_equal(file.asarray(), both(cells).swapaxes(0, 1))


def test_an_ome_name_gets_an_ome_file(run, cells):
    nibabel.Nifti1Image(cells, AFFINE).to_filename("x.nii")
    assert run(mirror_model(SOLID), "x.nii", "y.OME.tif") == 0
    with tifffile.TiffFile("y.OME.tif") as file:
        assert file.is_ome and file.series[0].axes == "ZCYX"
        assert_array_equal(file.asarray(), both(cells).swapaxes(0, 1))
    assert formats.read(Path("y.OME.tif")).spacing == {0: 1.5, 2: 2, 3: 3}


def test_frames_stay_frames(run, cells, capsys):
    notes = {"axes": "TYX", "unit": "um", "finterval": 2, "tunit": "min"}
    tifffile.imwrite("x.tif", cells, imagej=True, metadata=notes)
    assert run(same(FLAT), "x.tif", "y.ome.tif") == run(same(FLAT), "y.ome.tif", "z.tif") == 0
    with tifffile.TiffFile("z.tif") as file:
        assert file.series[0].axes == "TYX" and "spacing" not in file.imagej_metadata
        assert (file.imagej_metadata["finterval"], file.imagej_metadata["unit"]) == (120, "micron")
        assert_array_equal(file.asarray(), cells)
    assert not capsys.readouterr().err
    assert run(same(FLAT), "x.tif", "y.nii") == 0 and "axis of time" in capsys.readouterr().err


def test_what_a_tiff_loses_is_noted(run, cells, capsys):
    with tifffile.TiffWriter("x.ome.tif") as file:
        for page in cells:
            file.write(page, metadata={"axes": "YX"})
    assert run(same(), "x.ome.tif", "y.npy") == 1
    assert "of the 6 separate images" in capsys.readouterr().err
    assert run(same(FLAT), "x.ome.tif", "y.npy") == 0
    assert_array_equal(np.load("y.npy"), cells[0])
    notes = {"axes": "ZYX", "unit": "um", "spacing": 2, "zunit": "slices"}
    tifffile.imwrite("x.tif", cells, imagej=True, metadata=notes)
    assert run(same(), "x.tif", "y.npy") == 0 and "unit 'slices'" in capsys.readouterr().err


def test_stored_numbers_that_are_no_intensities(tmp_path, rng):
    path, grey = tmp_path / "x.tif", rng.integers(0, 255, (8, 10), "uint8")
    tifffile.imwrite(path, grey, photometric="miniswhite")
    assert_array_equal(formats.read(path).cells, np.asarray(Image.open(path)), strict=True)
    tifffile.imwrite(path, grey > 99)
    assert_array_equal(formats.read(path).cells, grey > 99)
    table = rng.integers(0, 2**16, (3, 256), "uint16")
    tifffile.imwrite(path, grey, imagej=True, colormap=table)
    assert_array_equal(formats.read(path).cells, grey)
    tifffile.imwrite(path, grey, colormap=table)
    with pytest.raises(ValueError, match="palette"):
        formats.read(path)


def test_an_overflow_is_counted(run, cells, capsys):
    cells[0, 0, :3] = 4e4
    np.save("x.npy", cells)
    twice = model_of([helper.make_node("Add", ["x", "x"], ["y"])], SOLID)
    assert run(twice, "x.npy", "y.npy", "--dtype", "float16") == 0
    assert "3 of the output's 480 cells are infinite or NaN; float16" in capsys.readouterr().err


def test_sigterm_leaves_no_scratch(run, cells, tmp_path, monkeypatch):
    def terminated(*args, **options):
        assert signal.getsignal(signal.SIGTERM) != before
        signal.raise_signal(signal.SIGTERM)

    np.save("x.npy", cells)
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(formats, "write", terminated)
    with pytest.raises(SystemExit, match="143"):
        run(same(), "x.npy", "y.npy")
    assert sorted(one.name for one in tmp_path.iterdir()) == ["model.onnx", "x.npy"]
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_flat_model_takes_colours_pages_and_a_lone_slice(run, cells, rng):
    colours = rng.integers(0, 255, (8, 10, 3), "uint8")
    Image.fromarray(colours).save("rgb.tif")
    assert run(mirror_model([1, 3, "h", "w"]), "rgb.tif", "y.tif") == 0
    assert_array_equal(tifffile.imread("y.tif"), mirror(np.moveaxis(colours, -1, 0)[None])[0])
    tifffile.imwrite("stack.tif", cells, imagej=True, metadata={"axes": "ZYX"})
    assert run(mirror_model([1, 1, "h", "w"]), "stack.tif", "y.nii") == 0
    assert_close(nibabel.load("y.nii").dataobj, np.moveaxis(mirror(cells[:, None]), 1, -1))
    nibabel.Nifti1Image(cells[:, :1], AFFINE).to_filename("slice.nii")
    assert run(mirror_model(FLAT), "slice.nii", "y.nii") == 0
    assert_array_equal(nibabel.load("y.nii").dataobj, np.moveaxis(both(cells[:, :1]), 0, -1))


def test_npy_comes_back_with_its_own_axes(run, cells):
    want = both(cells)
    for saved, wanted in [
        (np.asfortranarray(cells.astype(">f8")), want),
        (cells[None, None], want[None]),
        (cells[..., None], np.moveaxis(want, 0, -1)),
    ]:
        np.save("x.npy", saved)
        assert run(mirror_model(SOLID), "x.npy", "y.NPY") == 0
        assert_array_equal(np.load("y.NPY"), wanted, strict=True)


@pytest.mark.parametrize(
    ("shape", "roles", "model", "wanted"),
    [
        ((5, 6, 7, 4), "sssc", (1, 4, "d", "h", "w"), (1, 4, 5, 6, 7)),
        ((5, 6, 7, 1, 4), "ssscc", (1, 4, "d", "h", "w"), (1, 4, 5, 6, 7)),
        ((5, 2, 6, 7), "scss", (1, 2, "d", "h", "w"), (1, 2, 5, 6, 7)),
        ((1, 1, 5, 6, 7, 1), "??????", (1, 1, "d", "h", "w"), (1, 1, 5, 6, 7)),
        ((9, 3, 6, 3), "????", ("n", 3, "h", "w"), (9, 3, 6, 3)),
        ((9, 5, 6, 3), "????", ("n", 3, "h", "w"), (9, 3, 5, 6)),
        ((3, 6, 3), "???", (1, 3, 6, 3), (1, 3, 6, 3)),
        ((3, 6, 3), "???", (1, 3, "h", "w"), "ambiguous: .* 6 x 3, or .* 3 x 6"),
        ((2, 5, 6), "???", (1, "c", "h", "w"), "ambiguous"),
        ((5, 6, 3), "???", ("n", 1, "h", "w"), "not 1 channels on 2"),
        ((5, 6, 7), "sss", ("n", 1, "h", "w"), "not 1 channels on 2"),
        ((5, 6, 7, 2), "sssc", (1, 4, "d", "h", "w"), "not 4 channels"),
    ],
)
def test_axes_are_told_or_refused(shape, roles, model, wanted):
    arguments = "x", shape, tuple(roles), Port("x", np.dtype("float32"), model)
    if isinstance(wanted, str):
        with pytest.raises(ValueError, match=wanted):
            arrange(*arguments)
    else:
        assert arrange(*arguments).model_shape == wanted


def test_windows_come_from_the_model_or_the_flags(run, cells):
    np.save("x.npy", cells)
    assert run(mirror_model([1, 1, 4, 12, 4]), "x.npy", "y.npy") == 0
    assert_close(np.load("y.npy"), slid(cells[None, None], (4, 12, 4))[0])
    flags = ["--window", "4", "--overlap", "0", "0.5", "0.5", "--blend", "constant"]
    assert run(mirror_model(SOLID), "x.npy", "y.npy", *flags) == 0
    assert_close(np.load("y.npy"), slid(cells[None, None], (4,) * 3, (0, 0.5, 0.5), "constant")[0])


def test_labels_are_bytes_and_the_preview_shows_them(run, cells, capsys):
    cells[0, 0, 0] = np.nan
    nibabel.Nifti1Image(cells, AFFINE).to_filename("x.nii")
    assert run(mirror_model(SOLID), "x.nii", "y.nii", "--argmax", "--preview", "y.png") == 0
    want = both(cells).argmax(0).astype("uint8")
    want[0, 0, 0] = want[-1, -1, -1] = 0
    assert_array_equal(nibabel.load("y.nii").dataobj, want, strict=True)
    assert "2 cells have a score of NaN" in capsys.readouterr().err
    spreads = np.ptp(np.asarray(Image.open("y.png")), axis=-1)
    above, below = np.split(spreads, 2)
    assert not above.any() and below.any()
    assert voxels.label_type(256) == "uint8" and voxels.label_type(257) == "uint16"


def standardised(cells):
    cells = cells.astype("float64")
    finite = cells[np.isfinite(cells)]
    return np.where(np.isfinite(cells), (cells - finite.mean()) / finite.std(), 0)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_zscores_of_awkward_channels(run, cells, dtype):
    cells = cells.astype(dtype)
    holes = np.where(cells > 1, np.nan, np.where(cells < -1, -np.inf, cells))
    offset = 1e6 if dtype == "float32" else 1e12
    varied = [cells + offset, holes + 1000, cells * 1e30, cells * 1e-30]
    flat = [np.full_like(cells, value) for value in (0, 0.1, 12345.678, np.nan)]
    np.save("x.npy", np.array(varied + flat, dtype))
    assert run(mirror_model([1, 8, "d", "h", "w"]), "x.npy", "y.npy", "--zscore") == 0
    got = np.load("y.npy")
    assert_allclose(got[:4], [standardised(one) for one in varied], atol=2e-4)
    assert not got[4:8].any()


@pytest.mark.slow
def test_a_volume_larger_than_the_device_passes_through_files(run, rng, monkeypatch, tmp_path):
    cells = rng.integers(0, 999, (24, 20, 22), "int16")
    np.save("x.npy", cells)
    small = clconv.init(max_memory=30000)
    small.device = small.memory._device = replace(small.device, max_buffer=9000)
    monkeypatch.setattr(command, "open_context", lambda args: small)
    want = slid(standardised(cells)[None, None], (6, 6, 6))[0]
    model, flags = mirror_model(SOLID), ["--window", "6", "--zscore"]
    assert run(model, "x.npy", "y.npy", *flags) == 0
    assert_close(scores := np.load("y.npy"), want)
    assert run(model, "x.npy", "y.npy", *flags, "--argmax") == 0
    assert_array_equal(np.load("y.npy"), scores.argmax(0))
    assert sorted(one.name for one in tmp_path.iterdir()) == ["model.onnx", "x.npy", "y.npy"]
    assert run(model, "x.npy", "y.npy") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "stored"), [("float16", "float32"), ("bfloat16", "float32"), ("float64", "float64")]
)
def test_other_types(run, cells, dtype, stored):
    np.save("x.npy", cells)
    assert run(mirror_model(SOLID), "x.npy", "y.tif", "--dtype", dtype) == 0
    want = both(cells).astype(dtype).astype(stored).swapaxes(0, 1)
    assert_array_equal(tifffile.imread("y.tif"), want, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--window", "4", "--preview", "y.png"]])
def test_bfloat16_goes_to_an_npy_file_as_float32(run, cells, flags):
    np.save("x.npy", cells)
    assert run(mirror_model(SOLID), "x.npy", "y.npy", "--dtype", "bfloat16", *flags) == 0
    got = np.load("y.npy")
    assert got.dtype == "float32"
    assert_array_equal(got, got.astype("bfloat16").astype("float32"))
    want = slid(cells[None, None], (4, 4, 4))[0] if flags else both(cells)
    assert_close(got, want, "bfloat16")


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (OSError, 1)])
def test_a_failure_leaves_the_old_output(run, cells, tmp_path, monkeypatch, failure, status):
    def half_written(path, *args, **options):
        path.write_bytes(b"half")
        raise failure

    np.save("x.npy", cells)
    (tmp_path / "y.npy").write_bytes(b"old")
    monkeypatch.setattr(formats, "write", half_written)
    assert run(mirror_model(SOLID), "x.npy", "y.npy") == status
    assert (tmp_path / "y.npy").read_bytes() == b"old"
    assert sorted(one.name for one in tmp_path.iterdir()) == ["model.onnx", "x.npy", "y.npy"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x.npy ./x.npy", "same file as INPUT"),
        ("x.npy y.jpg", "must end in one of"),
        ("x.npy nowhere/y.npy", "no folder"),
        ("x.npy y.npy --preview nowhere/y.png", "no folder"),
        ("x.npy y.npy --preview y.npy", "must end in .png"),
        ("absent.nii y.npy", "no file absent.nii"),
        ("x.npy y.npy --window 4 4", "3 entries"),
        ("x.npy y.npy --overlap 25", "below 1"),
        ("x.npy y.npy --argmax", "two or more channels"),
        ("complex.npy y.npy", "real numbers"),
    ],
)
def test_mistakes_get_one_line_before_any_launch(run, cells, capsys, arguments, message):
    np.save("x.npy", cells)
    np.save("complex.npy", cells * 1j)
    with clconv.profile() as launches:
        assert run(halving(), *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("clconv run: ") and message in line and not launches


SAVERS = {
    "x.npy": np.save,
    "x.nii": lambda name, cells: nibabel.Nifti1Image(cells, AFFINE).to_filename(name),
    "x.nii.gz": lambda name, cells: nibabel.Nifti1Image(cells, AFFINE).to_filename(name),
    "x.tif": tifffile.imwrite,
    "imagej.tif": partial(tifffile.imwrite, imagej=True, metadata={"axes": "ZYX"}),
    "pages.tif": partial(tifffile.imwrite, metadata=None, compression="zlib"),
}


@pytest.mark.parametrize("share", [0, 0.02, 0.6])
@pytest.mark.parametrize("name", SAVERS)
def test_a_truncated_file_is_refused(run, cells, tmp_path, capsys, name, share):
    SAVERS[name](name, cells)
    assert run(halving(), name, "y.npy") == 0
    assert_array_equal(np.load("y.npy"), cells[::2, ::2, ::2])
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    assert run(halving(), name, "y.npy") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"cannot read {name}" in line


def test_a_changed_bit_in_a_compressed_nifti_is_refused(run, cells, tmp_path, capsys):
    whole = bytearray(gzip.compress(nibabel.Nifti1Image(cells, AFFINE).to_bytes(), 0))
    whole[-50] ^= 1
    (tmp_path / "x.nii.gz").write_bytes(whole)
    assert run(halving(), "x.nii.gz", "y.npy") == 1 and "CRC" in capsys.readouterr().err


def test_a_tiff_that_lost_its_last_pages_is_refused(run, cells, tmp_path, capsys):
    first, *others = map(Image.fromarray, cells)
    first.save("x.tif", save_all=True, append_images=others, compression="packbits")
    with tifffile.TiffFile("x.tif") as file:
        end = file.pages[4].offset
    (tmp_path / "x.tif").write_bytes((tmp_path / "x.tif").read_bytes()[:end])
    assert run(halving(), "x.tif", "y.npy") == 1 and "damaged" in capsys.readouterr().err


def test_scores_that_are_no_image_go_to_npy_only(run, cells, capsys):
    np.save("x.npy", cells)
    model = model_of([helper.make_node("Flatten", ["x"], ["y"])], SOLID)
    assert run(model, "x.npy", "y.npy") == 0
    assert_array_equal(np.load("y.npy"), cells.ravel())
    assert run(model, "x.npy", "y.npy", "--argmax") == 0
    assert np.load("y.npy").tolist() == cells.argmax()
    assert run(model, "x.npy", "y.nii") == 1 and "no image" in capsys.readouterr().err
    largest = model_of([helper.make_node("ReduceMax", ["x"], ["y"], keepdims=0)], SOLID)
    assert run(largest, "x.npy", "y.npy") == 0 and np.load("y.npy") == cells.max()


def test_unsupported_nodes_are_named_on_one_line(run, cells, capsys):
    np.save("x.npy", cells)
    nodes = [helper.make_node("Det", ["x"], ["d"]), helper.make_node("Hardmax", ["d"], ["y"])]
    assert run(model_of(nodes, SOLID), "x.npy", "y.npy") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "Det" in line and "Hardmax" in line


def test_the_extra_is_needed_only_to_run():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['onnx', 'nibabel', 'tifffile', 'PIL']));"
        "from clconv.cli.main import main; sys.exit(main(['run', 'm.onnx', 'x.nii', 'y.nii']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith('pip install "clconv[onnx]"\n')
