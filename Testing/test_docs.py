"""The docs' Python examples run, on generated files, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

from neural_anatomy.core.sampling import downsampled
from neural_anatomy.files.volumes import write_volume
from skull_rearrange.completion.sample import sample_skull

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(in_slicer):
    """Each page that has examples, with their code joined. Those for Slicer make a Logic."""
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        if code := "\n".join(block for block in blocks if ("Logic()" in block) == in_slicer):
            yield pytest.param(code, id=page.name)


@pytest.mark.parametrize("code", list(examples(in_slicer=False)))
def test_a_library_example_runs(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if "skull.nii.gz" in code:
        shares = downsampled(sample_skull(), 1.4)
        write_volume(shares.with_voxels(shares.voxels > 0.5), "skull.nii.gz")
    exec(code, {})
    assert capsys.readouterr().out or list(tmp_path.glob("*/report.json"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
