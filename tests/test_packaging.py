"""pyproject.toml against the source. tests/installed.sh tries the installed package."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PACKAGES = {"descriptors", "gpsim"}
# Dask makes TLS keys with the first, and gpsim.cluster.queues imports the second by a computed name.
INDIRECT = {"cryptography", "dask-jobqueue"}


def names(requirements):
    return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in requirements}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_the_dependencies_are_what_the_source_imports():
    files = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    modules = {name.split(".")[0] for path in files for name in imports(path)}
    homes = packages_distributions()
    used = names(homes.get(module, [module])[0] for module in modules - PACKAGES - sys.stdlib_module_names)
    assert used | INDIRECT == names(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["deep"])


def test_every_dependency_has_a_lower_bound_and_a_pin():
    assert [line for line in PROJECT["dependencies"] if ">=" not in line] == []
    pins = re.findall(r"^\S+==", (ROOT / "constraints.txt").read_text(encoding="utf-8"), re.MULTILINE)
    assert names(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]) <= names(pins)
