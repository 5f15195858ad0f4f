import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import fpfilters


@pytest.mark.filterwarnings("ignore:.*worker processes")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_documented_data_loader_matches_library(save_image, prints, monkeypatch, tmp_path, start_method):
    pytest.importorskip("torch")
    page = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    Path("loader_example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "loader_example", raising=False)
    paths = [save_image(f"{index}.png", image) for index, image in enumerate(prints)]
    loader = importlib.import_module("loader_example").make_loader(paths, multiprocessing_context=start_method)
    assert np.array_equal(np.concatenate(list(loader)), fpfilters.enhance(prints))
