"""CI does not run the benchmarks, so this checks that the names they import from the packages exist."""

import ast
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path


def test_benchmarks_import_existing_names():
    packages = {"fpfilters", "fpfilters_nn"} if find_spec("torch") else {"fpfilters"}
    imports = [
        (path.name, node.module, alias.name)
        for path in (Path(__file__).parents[1] / "benchmarks").glob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in packages
        for alias in node.names
    ]
    missing = [
        (script, module, name)
        for script, module, name in imports
        if not hasattr(import_module(module), name)
        and not (hasattr(import_module(module), "__path__") and find_spec(f"{module}.{name}"))
    ]
    assert imports and not missing
