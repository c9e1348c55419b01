"""What the docs tell people to type works, and their links lead somewhere."""
import re

import pytest

from harness import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_mesh_and_the_cookbook_pass_the_check(tmp_path):
    mesh = re.search(r"```ini\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1] + "label.region = eu\n"
    cookbook = (ROOT / "docs/rules.md").read_text().split("## Cookbook")[1].split("\n## ")[0]
    recipes = re.findall(r"^\| [^|]+ \| `(.*/.*)` \|$", cookbook, re.MULTILINE)
    assert len(recipes) > 10
    (tmp_path / "mesh.conf").write_text(mesh + "".join(f"[rule r{i}]\nwhen = {when}\n"
                                                       for i, when in enumerate(recipes)))
    run("kbnctl", "check", tmp_path / "mesh.conf")
