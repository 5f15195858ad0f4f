"""`fpfilters assess --report`."""

import base64
import io
import json
import stat
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fpfilters.cli import quality_report

BLANK = np.full((90, 70), 255, np.uint8)


class ParsedPage(HTMLParser):
    """`elements` lists [tag, attributes, the text up to the next start tag]."""

    def __init__(self, path):
        super().__init__()
        self.elements = [["", {}, ""]]
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, dict(attributes), ""])

    def handle_data(self, data):
        self.elements[-1][2] += data

    def get_texts(self, expected_tag):
        return [text.strip() for tag, _, text in self.elements if tag == expected_tag]


def test_report_has_histogram_defect_counts_and_worst_prints(run_cli, save_image, prints, monkeypatch):
    monkeypatch.setattr(quality_report, "WORST_PRINT_COUNT", 3)
    for index, image in enumerate([*prints, BLANK, BLANK]):
        save_image(f"in/{index}.png", image)
    Path("in/corrupt.png").write_bytes(b"x")
    result = run_cli("assess in --report out/report.html --format json --min-score 1 -j 1")
    rows, page = json.loads(result.stdout), ParsedPage("out/report.html")
    assert result.exit_code == 1 and page.get_texts("b")[4] == "1."
    assert page.get_texts("bdi") == [row["file"] for row in sorted(rows, key=lambda row: row["score"])[:3]]
    assert (page.get_texts("code")[0], page.get_texts("td")[1:3]) == ("no_print", ["2", "0"])
    assert page.get_texts("title")[1] == "0 to 5: 0 usable, 2 unusable"
    heights = [float(attributes["height"]) for tag, attributes, _ in page.elements if tag == "rect"]
    assert sum(heights) / heights[1] == pytest.approx(5 / 2)
    links = [value for _, attributes, _ in page.elements for key, value in attributes.items() if key in ("src", "href")]
    images = [Image.open(io.BytesIO(base64.b64decode(link.removeprefix("data:image/jpeg;base64,")))) for link in links]
    assert [np.asarray(image.convert("L")).std() > 10 for image in images] == [False, False, True]


def test_file_names_stay_text(run_cli, save_image):
    name = "<script>&amp;{{ 1 + 1 }}\"'><img src=x>.png"
    save_image(f"in/{name}", BLANK)
    save_image("in/\x07\udcff.png", BLANK)
    assert run_cli("assess in --report report.html -j 1").exit_code == 0
    page = ParsedPage("report.html")
    assert sorted(page.get_texts("bdi")) == [f"in/{name}", "in/\\x07\\udcff.png"] and not page.get_texts("script")


def test_report_replaces_only_an_earlier_report(run_cli, save_image):
    save_image("a.png", BLANK).chmod(0o600)
    original = save_image("input.html", BLANK, format="PNG").read_bytes()
    Path("notes.html").write_text("notes")
    for arguments in "--report notes.html", "--report a.png --overwrite", "input.html --report input.html --overwrite":
        result = run_cli(f"assess a.png -j 1 {arguments}")
        assert (result.exit_code, result.stdout) == (2, "")
    assert (Path("notes.html").read_text(), Path("input.html").read_bytes()) == ("notes", original)
    for arguments in "--overwrite", "":
        assert run_cli(f"assess a.png -j 1 --report notes.html {arguments}").exit_code == 0
    assert stat.S_IMODE(Path("notes.html").stat().st_mode) == 0o600


def test_report_without_prints(run_cli):
    assert run_cli("assess absent.png --report report.html -j 1").exit_code == 1
    assert ParsedPage("report.html").get_texts("b")[0].startswith("0.")
