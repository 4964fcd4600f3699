"""The Cython modules obey the layers that import-linter checks for the Python modules."""

import graphlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
LAYER_CONTRACTS = [contract for contract in CONFIG["contracts"] if contract["type"] == "layers"]


def read_cython_imports():
    """Return, by Cython module, the boostcore modules that its .pyx or .pxd file imports."""
    imports = {}
    for path in (ROOT / "boostcore").rglob("*.p[yx][xd]"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        names = re.findall(r"^from (boostcore\S*) c?import", path.read_text("utf-8"), re.MULTILINE)
        imports.setdefault(module, set()).update(names)
    assert imports
    return imports


@pytest.mark.parametrize("contract", LAYER_CONTRACTS, ids=lambda contract: contract["name"])
def test_cython_imports_point_downward(contract):
    depths = {
        f"{contract['containers'][0]}.{name}": depth
        for depth, layer in enumerate(contract["layers"])
        for name in layer.split(" | ")
    }

    def find_package(module):
        return next((name for name in depths if f"{module}.".startswith(f"{name}.")), None)

    for module, imported_modules in read_cython_imports().items():
        for imported_module in imported_modules:
            source, target = find_package(module), find_package(imported_module)
            if source and target and source != target:
                assert depths[source] < depths[target], (module, imported_module)


def test_cython_imports_have_no_cycle():
    imports = read_cython_imports()
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= imports.keys()
