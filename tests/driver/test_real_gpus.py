"""Describing and choosing GPUs, from the answers that their drivers are reported to give."""

import csv
from itertools import permutations
from types import SimpleNamespace

import pyopencl as cl
import pytest
from candidates import make_job
from helpers import DATA

from clconv.cli.main import main
from clconv.core.device import KNOWN_DEVICES
from clconv.driver import discovery
from clconv.driver.describe import describe
from clconv.driver.programs import warp_options
from clconv.families.registry import ranked

LINES = (DATA / "gpu-answers.csv").read_text().splitlines()
CARDS = {row["card"]: row for row in csv.DictReader(one for one in LINES if one[0] != "#")}
VENDOR_IDS = {"NVIDIA": 0x10DE, "AMD": 0x1002, "Intel": 0x8086}
#: Apple's own GPUs give this one. The other makers' do not give their PCI ids on macOS either.
MACOS_ID = 0x1027F00


def device(card, **changes):
    """What the report leaves out is filled with usual values."""
    row = CARDS[card] | changes
    answers = SimpleNamespace(
        name=row["name"],
        platform=SimpleNamespace(name=row["platform"], version="OpenCL 1.2"),
        vendor=row["maker"],
        vendor_id=MACOS_ID if row["platform"] == "Apple" else VENDOR_IDS.get(row["maker"], 0),
        type=cl.device_type.GPU,
        max_compute_units=int(row["units"]),
        max_clock_frequency=int(row["megahertz"]),
        local_mem_size=1024 * int(row["local_kib"] or (48 if row["capability"] else 64)),
        host_unified_memory=int(row["integrated"]),
        extensions="cl_khr_fp64" if row["float64_tflops"] else "",
        version="OpenCL 1.2",
        driver_version="1",
        available=True,
        compiler_available=True,
        native_vector_width_float=1,
        max_work_group_size=1024,
        max_work_item_sizes=[1024] * 3,
        max_mem_alloc_size=2**32,
        global_mem_size=2**34,
    )
    if row["capability"]:
        answers.extensions += " cl_nv_device_attribute_query"
        major, minor = map(int, row["capability"].split("."))
        answers.compute_capability_major_nv, answers.compute_capability_minor_nv = major, minor
    return answers


def tflops(answers):
    found = describe(answers)
    return found.compute_units * found.unit_flops / 1e12


@pytest.mark.parametrize("card", CARDS)
def test_the_described_rates_are_near_the_published_ones(card):
    row, found = CARDS[card], describe(device(card))
    float32 = float(row["float32_tflops"])
    assert tflops(device(card)) == pytest.approx(float32, rel=0.2)
    # The other two are only inferred from the kind of card.
    if row["gb_per_second"]:
        assert 1 / 3 < found.bandwidth / 1e9 / float(row["gb_per_second"]) < 3
    if row["float64_tflops"]:
        assert (found.double_slowdown == 2) == (float32 / float(row["float64_tflops"]) < 3)
    job = make_job("forward", 8, 32, 64, (32, 32), (3, 3), algorithm="auto")
    assert ranked(job, found)[0].seconds > 0


@pytest.mark.parametrize(
    ("card", "known", "units"),
    [
        ("H100", "h100", 132),
        ("RTX 3090", "rtx3060", 82),
        ("RX 6900 XT", "rx6800", 40),
        ("RX 6600 on macOS", "rx6800", 28),
        ("Arc A770", "arc-a770", 32),
        ("Arc B580", "arc-a770", 20),
        ("M2 Max", "apple-m2", 38),
    ],
)
def test_a_card_is_planned_like_its_known_relative(card, known, units):
    found = describe(device(card))
    assert found.compute_units == units
    for field in ("schedule", "max_items", "item_registers", "double_slowdown"):
        assert getattr(found, field) == getattr(KNOWN_DEVICES[known], field)
    if CARDS[card]["maker"] == "NVIDIA":
        assert found.local_bytes == KNOWN_DEVICES[known].local_bytes


@pytest.mark.parametrize("card", CARDS)
def test_tensor_cores_start_at_compute_capability_8(card):
    answers = device(card)
    is_nvidia = CARDS[card]["maker"] == "NVIDIA"
    has_them = is_nvidia and float(CARDS[card]["capability"]) >= 8
    assert describe(answers).tensor_formats == ("float16", "bfloat16", "tf32") * has_them
    # An older card cannot assemble the PTX.
    assert ("-DGA_WARP_TWINS" in warp_options(answers)) == (is_nvidia and not has_them)


def test_mesa_counts_whole_units_on_intel_and_single_ones_on_amd():
    """These answers are made up, after the rules in Mesa's source."""
    assert describe(device("Arc A770", platform="rusticl", units=32)).compute_units == 32
    name = "AMD Radeon RX 7900 XTX (radeonsi, gfx1100)"
    on_mesa = device("RX 7900 XTX", platform="rusticl", name=name, units=96)
    assert tflops(on_mesa) == pytest.approx(tflops(device("RX 7900 XTX")))


def test_an_unknown_gpu_without_a_clock_is_planned_for():
    found = describe(device("Arc A770", maker="ARM", name="Mali", units=1, megahertz=0))
    assert not found.has_double
    job = make_job("forward", 8, 32, 64, (32, 32), (3, 3), algorithm="auto")
    assert ranked(job, found)[0].seconds > 0


@pytest.fixture
def machine(monkeypatch):
    """The list of this machine's devices."""
    devices = []
    monkeypatch.setattr(discovery, "platforms", lambda: [(one.platform, [one]) for one in devices])
    monkeypatch.setattr(discovery, "_trial_build", lambda one: "")
    for variable in ("CLCONV_DEVICE", "PYOPENCL_CTX"):
        monkeypatch.delenv(variable, raising=False)
    return devices


def test_of_any_two_a_card_is_chosen_and_then_the_clearly_faster(machine):
    def beats(one, other):
        if one["integrated"] != other["integrated"]:
            return one["integrated"] == "0"
        return float(one["float32_tflops"]) > 1.3 * float(other["float32_tflops"])

    wrong = []
    for winner, loser in permutations(CARDS, 2):
        machine[:] = device(loser), device(winner)
        if beats(CARDS[winner], CARDS[loser]) and discovery.find_device(None) is machine[0]:
            wrong.append(f"{loser} before {winner}")
    assert not wrong


def test_the_listing_shows_the_rate_that_decided(machine, capsys):
    machine[:] = device("Arc A770"), device("H100")
    assert main(["devices"]) == 0
    listing = capsys.readouterr().out
    assert "H100 80GB HBM3  (chosen)" in listing
    assert "32 compute units, about 19.7 TFLOP/s" in listing
    # These answers have no driver behind them.
    assert "by multiply-adds\n" in listing and "its tensor cores could not be tried" in listing
