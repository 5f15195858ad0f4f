import ast
import importlib
import subprocess
import sys
from pathlib import Path

import fpfilters_nn
from fpfilters import extension

ALLOWED_MODULES = {"fpfilters", "fpfilters.evaluation", "fpfilters.extension", "fpfilters.synthetic"}


def find_fpfilters_imports():
    """Return the (module, name) of each import from fpfilters. The name is None for `import module`."""
    imports = set()
    for path in Path(fpfilters_nn.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imports |= {(node.module, alias.name) for alias in node.names}
            elif isinstance(node, ast.Import):
                imports |= {(alias.name, None) for alias in node.names}
    return {(module, name) for module, name in imports if module.partition(".")[0] == "fpfilters"}


def test_only_exports_of_public_modules_and_of_extension_are_imported():
    for module, name in find_fpfilters_imports():
        assert module in ALLOWED_MODULES
        assert name is None or name in importlib.import_module(module).__all__


def test_extension_exports_no_unused_name():
    used_names = {name for module, name in find_fpfilters_imports() if module == "fpfilters.extension"}
    assert used_names == set(extension.__all__)


def test_command_line_and_recipe_do_not_load_torch():
    script = "import sys, fpfilters_nn.cli; fpfilters_nn.Recipe(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
