import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import fpfilters
from fpfilters.batch import plugins
from fpfilters.batch.discovery import InputFiles
from fpfilters.batch.output_directory import OutputDirectory
from fpfilters.batch.output_names import get_page_stem
from fpfilters.batch.overwrite_policy import OverwritePolicy
from fpfilters.batch.provenance import compute_config_hash
from fpfilters.io import Page, imread
from fpfilters.synthetic import make_print
from tests.cli.conftest import read_directory
from tests.io.builders import build_tagged_record, build_transaction, read_pages

ENHANCE = "enhance in -o out -j 1"


def matches_library(file, image, **options):
    return np.array_equal(imread(file), fpfilters.enhance(image, **options))


def block_optional_imports(name, *_):
    if name in ("cupy", "distributed"):
        raise ModuleNotFoundError(name=name)


def test_directory_tree_is_mirrored(run_cli, save_image, prints):
    names = {"a.TIF": "a.png", "sub/指紋 é.Bmp": "sub/指紋 é.png", "sub/deep/v1.2.pgm": "sub/deep/v1.2.png"}
    for name, image in zip(names, prints, strict=True):
        save_image(f"in/{name}", image)
    Path("in/._a.TIF").write_text("left by macOS")
    Path("in/sub/loop").symlink_to("..")
    result = run_cli(ENHANCE)
    assert (result.exit_code, result.stdout) == (0, "") and result.stderr.startswith("Enhanced 3 prints into out")
    assert read_directory("out").keys() == set(names.values())
    assert all(matches_library(f"out/{name}", image) for name, image in zip(names.values(), prints, strict=True))


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        *((f"--method {method}", {"method": method}) for method in fpfilters.METHODS),
        ("--qap", {"qap": True}),
        ("--no-qap", {"qap": False}),
        ("--dpi 700", {"dpi": 700}),
        ("--output-dpi 250", {"output_dpi": 250}),
        ("--light-ridges", {"light_ridges": True}),
        ("--dark-ridges", {"light_ridges": False}),
    ],
)
def test_options_are_forwarded_and_invalidate_earlier_output(run_cli, save_image, prints, arguments, options):
    save_image("in/a.png", prints[0])
    run_cli(ENHANCE)
    assert "1 replaced" in run_cli(f"{ENHANCE} {arguments}").stderr
    assert matches_library("out/a.png", prints[0], **options)


def test_inputs_with_equal_stems_get_distinct_outputs(run_cli, save_image, prints):
    for name, image in zip(["1.png", "1.TIF", "1.TIF.bmp"], prints, strict=True):
        save_image(f"in/{name}", image)
    run_cli(ENHANCE)
    assert all(map(matches_library, ["out/1.png.png", "out/1.TIF.png", "out/1.TIF.bmp.png"], prints))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("a/x b", {"x/1.png", "b/1.png", "b/x/1.png"}),
        ("a/x b/x", {"a/x/1.png", "b/x/1.png"}),
        ("a/x/1.bmp b/1.bmp", {"a/x/1.png", "b/1.png"}),
        ("b/1.bmp", {"1.png"}),
        ("b b/x b/1.bmp b", {"1.png", "x/1.png"}),
    ],
)
def test_output_names_for_several_inputs(run_cli, save_image, prints, arguments, expected):
    for name in "a/x/1.bmp", "b/1.bmp", "b/x/1.bmp":
        save_image(name, prints[0])
    assert run_cli(f"enhance {arguments} -o out -j 1").exit_code == 0
    assert read_directory("out").keys() == expected


@settings(max_examples=300)
@given(st.lists(st.from_regex(r"a(\.png|\.tif|-page1|-page2){0,2}\.(png|tif)", fullmatch=True), min_size=1))
def test_page_stems_are_unique(files):
    input_files = InputFiles([Path("absent", file) for file in files])
    names = [get_page_stem(file.output_stem, *page) for file in input_files for page in [(0, 1), (0, 2), (1, 2)]]
    assert len(set(names)) == len(names) == 3 * len(set(files))


def test_name_that_collides_with_a_page_is_rejected():
    with pytest.raises(ValueError, match="named like a page"):
        InputFiles([Path("card"), Path("card-page1")])


def test_every_tiff_page_is_enhanced(run_cli, save_image, prints):
    save_image("in/card.tif", prints[0], save_all=True, append_images=[Image.fromarray(prints[1][:200])])
    save_image("in/card-page2.png", prints[2])
    assert run_cli(ENHANCE).exit_code == 0
    names = ["out/card-page1.png", "out/card-page2.png", "out/card-page2.png.png"]
    assert all(map(matches_library, names, [prints[0], prints[1][:200], prints[2]]))


def test_raw_file_requires_matching_size(run_cli, save_image, prints):
    save_image("in/b.png", prints[1])
    Path("in/a.RAW").write_bytes(prints[0].tobytes())
    assert "a.RAW has no header, so its width and height are unknown. Pass --raw-size" in run_cli(ENHANCE).stderr
    assert "a.RAW has 48000 bytes, but 200x200" in run_cli(f"{ENHANCE} --raw-size 200x200").stderr
    run_cli(f"{ENHANCE} --raw-size 240x200")
    assert run_cli(f"{ENHANCE} --raw-size 200x240").exit_code == 0
    assert matches_library("out/a.png", prints[0]) and matches_library("out/b.png", prints[1])


@pytest.mark.parametrize("file_format", ["png", "tiff", "wsq", "iso"])
def test_record_images_are_written_with_their_resolution(run_cli, prints, file_format):
    if file_format == "wsq":
        pytest.importorskip("_wsq")
    size = {"HLL": 200, "VLL": 240}
    records = [
        build_tagged_record(14, prints[0].tobytes(), FGP=7, **size),
        build_tagged_record(13, prints[1].tobytes(), FGP=3, THPS=569, TVPS=569, **size),
    ]
    Path("in").mkdir()
    Path("in/card.AN2").write_bytes(build_transaction(records))
    assert run_cli(f"{ENHANCE} --format {file_format}").exit_code == 0
    pages = [read_pages(f"out/card-page{page}.{file_format[:3]}")[0] for page in (1, 2)]
    assert [page.dpi for page in pages] == [500, 569]
    assert [page.finger_position for page in pages] == ([7, 3] if file_format == "iso" else [None, None])
    for page, image in zip(pages, prints, strict=False):
        error = np.abs(page.pixels.astype(int) - fpfilters.enhance(image, dpi=page.dpi)).mean()
        assert error <= (15 if file_format == "wsq" else 0)


def test_invalid_files_are_reported_and_others_are_processed(run_cli, save_image, prints):
    content = save_image("in/good.png", prints[0]).read_bytes()
    save_image("in/blank.png", np.zeros((1, 1), np.uint8))
    Path("in/truncated.png").write_bytes(content[:2000])
    Path("in/\x1b[2J[red]\n.jpg").write_text("no image")
    Path("in/link.png").symlink_to("nowhere")
    os.mkfifo("in/pipe.png")
    result = run_cli(ENHANCE)
    assert result.exit_code == 1 and read_directory("out").keys() == {"good.png", "blank.png"}
    errors = [line for line in result.stderr.splitlines() if line.startswith("error")]
    expected_errors = [
        r"in/\x1b[2J[red]\n.jpg is not a PNG",
        "in/link.png: No such",
        "in/pipe.png is",
        "in/truncated.png is damaged",
    ]
    assert all(line.startswith(f"error: {name}") for line, name in zip(errors, expected_errors, strict=True))
    assert result.stderr.endswith("4 failed.\n")


@pytest.mark.parametrize("file_format", ["png", "tiff", "wsq", "iso"])
def test_rerun_recomputes_only_missing_changed_or_truncated_outputs(run_cli, save_image, prints, file_format):
    if file_format == "wsq":
        pytest.importorskip("_wsq")
    for name in "abcde":
        save_image(f"in/{name}.bmp", prints[0])
    run_cli(f"{ENHANCE} --format {file_format}")
    unchanged, missing, truncated, changed, emptied = sorted(Path("out").iterdir())
    contents, inode = {path: path.read_bytes() for path in (missing, truncated, emptied)}, unchanged.stat().st_ino
    missing.unlink()
    truncated.write_bytes(contents[truncated][:-400])
    emptied.write_bytes(b"")
    before = Path("in/d.bmp").stat()
    os.utime(save_image("in/d.bmp", prints[1]), ns=(before.st_atime_ns, before.st_mtime_ns))
    Path(f"out/.{missing.name}.0123abcd.fpfilters-partial").write_bytes(contents[missing][:9])
    result = run_cli(f"{ENHANCE} --format {file_format}")
    assert "Enhanced 4 prints" in result.stderr and "1 already done" in result.stderr
    assert unchanged.stat().st_ino == inode
    assert np.abs(imread(changed).astype(int) - fpfilters.enhance(prints[1])).mean() <= (
        15 if file_format == "wsq" else 0
    )
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert len(read_directory("out")) == 5


@pytest.mark.parametrize(
    "arguments",
    ["in -o in", "in -o alias", "in/a.png -o in", "in/a.png -o alias", "in/in -o .", "links -o in"],
)
def test_no_input_is_overwritten_even_with_overwrite(run_cli, save_image, prints, arguments):
    save_image("in/a.png", prints[0])
    save_image("in/in/a.png", prints[1])
    save_image("in/in/in/in/a.png", prints[2])
    save_image("links/a.bmp", prints[1])
    Path("links/b.png").symlink_to("../in/a.png")
    Path("alias").symlink_to("in")
    before = read_directory("in")
    result = run_cli(f"enhance {arguments} --overwrite -j 1")
    assert result.exit_code and "input" in result.stderr
    assert before.items() <= read_directory("in").items()


def test_config_hash_covers_code_and_weights(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plugin_package").mkdir()
    config_hashes = set()
    for name, content in [
        ("__init__.py", "1"),
        ("__init__.py", "2"),
        ("net.safetensors", "3"),
        ("log.txt", "4"),
    ]:
        (tmp_path / "plugin_package" / name).write_text(content)
        config_hashes.add(compute_config_hash(["plugin_package"]))
    assert len(config_hashes) == 3


def test_writing_fails_if_output_directory_is_not_shared(tmp_path, prints):
    with pytest.raises(FileNotFoundError, match="elsewhere"):
        OutputDirectory(tmp_path / "elsewhere", OverwritePolicy()).write_page("a.png", Page(prints[0]))


def test_output_directory_inside_input_is_not_read(run_cli, save_image, prints):
    save_image("in/a.png", prints[0])
    for _ in range(2):
        assert run_cli("enhance in -o in/out -j 1").exit_code == 0
    assert read_directory("in").keys() == {"a.png", "out/a.png"}


def test_foreign_file_is_replaced_only_with_overwrite(run_cli, save_image, prints):
    save_image("in/a.tif", prints[0])
    original = save_image("out/a.png", prints[1]).read_bytes()
    result = run_cli(ENHANCE)
    assert result.exit_code == 1 and "--overwrite" in result.stderr and read_directory("out") == {"a.png": original}
    assert run_cli(f"{ENHANCE} --overwrite").exit_code == 0 and matches_library("out/a.png", prints[0])


def test_full_disk_aborts_batch_and_keeps_earlier_output(run_cli, save_image, prints, monkeypatch):
    for name in "ab":
        save_image(f"in/{name}.png", prints[0])
    run_cli(ENHANCE)
    before, write = read_directory("out"), Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    result = run_cli(f"{ENHANCE} --dpi 600")
    assert (result.exit_code, result.stderr) == (2, "error: out/a.png: No space left on device\n")
    assert read_directory("out") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --method best", "'best' is not one of"),
        ("in --dpi 0", "--dpi is 0"),
        ("in --output-dpi nan", "--output-dpi is nan"),
        ("in --format gif", "'gif' is not one of"),
        ("in --raw-size 640", "--raw-size is '640'"),
        ("in --model in/a.png", "in/a.png is not a usable quality model"),
        ("in --uncertainty", "--uncertainty requires --method"),
        ("in --device cuda", "cuda12 or cuda13"),
        ("in --scheduler tcp://127.0.0.1:1", "dask extra"),
        ("empty", "No image files in empty"),
    ],
)
def test_invalid_option_exits_with_one_error_message(run_cli, save_image, prints, monkeypatch, arguments, message):
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.delitem(sys.modules, "distributed", raising=False)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=block_optional_imports), *sys.meta_path])
    for name in "ab":
        save_image(f"in/{name}.png", prints[0])
    Path("empty").mkdir()
    result = run_cli(f"enhance -o out -j 1 {arguments}")
    assert result.exit_code == 2 and message in result.stderr and result.stderr.lower().count("error:") == 1


def test_plugin_method_receives_model_path(run_cli, save_image, prints, monkeypatch):
    monkeypatch.setattr(plugins, "load_plugin", lambda *_: lambda image, dpi, model: image // int(model.read_text()))
    save_image("in/a.png", prints[0])
    for divisor in (2, 3):
        Path("weights").write_text(str(divisor))
        assert run_cli(f"{ENHANCE} --method network --model weights").exit_code == 0
        assert np.array_equal(imread("out/a.png"), prints[0] // divisor)


def test_plugin_uncertainty_maps_are_written(run_cli, save_image, prints, monkeypatch):
    functions = {
        plugins.METHOD_GROUP: lambda image, dpi: image // 2,
        plugins.UNCERTAINTY_GROUP: lambda image, dpi: SimpleNamespace(
            data_uncertainty=image / np.float32(1000), model_uncertainty=image / np.float32(7)
        ),
    }
    monkeypatch.setattr(plugins, "load_plugin", lambda group, name: functions[group])
    save_image("in/a.png", prints[0])
    assert (
        run_cli(f"{ENHANCE} --method network").exit_code
        == run_cli(f"{ENHANCE} --method network --uncertainty").exit_code
        == 0
    )
    assert np.array_equal(imread("out/a.png"), prints[0] // 2)
    assert np.array_equal(Image.open("out/a.data-uncertainty.tiff"), prints[0] / np.float32(1000))
    assert np.array_equal(Image.open("out/a.model-uncertainty.tiff"), prints[0] / np.float32(7))
    assert "1 already done" in run_cli(f"{ENHANCE} --method network --uncertainty").stderr


def test_plugin_receives_dark_ridges_and_a_pretrained_name(run_cli, save_image, prints, monkeypatch):
    calls = []

    def enhance(image, dpi, model, light_ridges=None):
        calls.append((model, light_ridges))
        return image

    monkeypatch.setattr(plugins, "load_plugin", lambda *_: enhance)
    save_image("in/a.png", 255 - prints[0])
    assert run_cli(f"{ENHANCE} --method network --model du-gan --light-ridges").exit_code == 0
    assert calls == [("du-gan", False)] and np.array_equal(imread("out/a.png"), prints[0])


@pytest.mark.parametrize("method", ["gabor", "network"])
def test_polarity_is_detected_unless_an_option_decides(run_cli, save_image, monkeypatch, method):
    monkeypatch.setattr(plugins, "load_plugin", lambda *_: lambda image, dpi: image)
    image = make_print((300, 260), seed=1).image
    save_image("in/dark.png", image)
    save_image("in/light.png", 255 - image)
    assert run_cli(f"{ENHANCE} --method {method}").exit_code == 0
    expected = imread("out/dark.png")
    assert np.array_equal(imread("out/light.png"), expected)
    for flag, matching, other in ("--dark-ridges", "dark", "light"), ("--light-ridges", "light", "dark"):
        run_cli(f"{ENHANCE} --method {method} {flag}")
        assert np.array_equal(imread(f"out/{matching}.png"), expected)
        assert not np.array_equal(imread(f"out/{other}.png"), expected)
