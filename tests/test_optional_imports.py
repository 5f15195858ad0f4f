import json.decoder

import pytest

from fpfilters.optional_imports import import_optional


def test_installed_submodule_is_returned():
    assert import_optional("json.decoder", "evaluation") is json.decoder


def test_missing_package_error_names_package_and_extra():
    with pytest.raises(ImportError, match=r"Cannot import absent_package .*with its dask extra\.$"):
        import_optional("absent_package.submodule", "dask")


def test_broken_package_error_includes_the_cause(tmp_path, monkeypatch):
    (tmp_path / "broken_package.py").write_text("raise ImportError('libexample.so not found')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"libexample\.so not found.*torch extra"):
        import_optional("broken_package", "torch")
