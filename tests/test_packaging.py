"""setup.cfg names everything that the wheel needs."""

from configparser import ConfigParser
from pathlib import Path

from clconv.codegen.render import KERNELS

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed():
    config = ConfigParser()
    config.read(ROOT / "setup.cfg")
    folders = {path.parent.relative_to(ROOT) for path in (ROOT / "clconv").rglob("*.py")}
    wanted = {".".join(folder.parts) for folder in folders} | {"clconv.kernels"}
    assert set(config["options"]["packages"].split()) == wanted


def test_the_installed_kernels_are_the_checkouts():
    def files(folder):
        found = (path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder): path.read_bytes() for path in found}

    assert files(KERNELS) == files(ROOT / "kernels")
