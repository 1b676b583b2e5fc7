"""The docs' examples are checked against the product."""

import re
import shlex
from pathlib import Path

import pytest

from pinnbio import configure
from pinnbio.model.model import Model
from pinnbio.model.spec import read_model

ROOT = Path(__file__).parents[1]
TEXT = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])
COMMANDS = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^pinnbio \S+=.*", TEXT, re.MULTILINE)]


@pytest.mark.parametrize(
    "arguments",
    [words for words in COMMANDS if not any(re.match("(data|run|merge)=", word) for word in words)],
    ids=" ".join,
)
def test_commands_compose(arguments):
    assert len(configure(*arguments)[0].data) > 0


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(states:.*?)```", TEXT, re.DOTALL))
def test_models_parse(text, tmp_path):
    (tmp_path / "m.yaml").write_text(text)
    assert len(Model(read_model(tmp_path / "m.yaml")).searched) >= 2


def test_the_tutorial_runs(command):
    runs = [
        command(*shlex.split(line)[1:])
        for line in re.findall(r"^pinnbio .*", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    ]
    assert [run.status for run in runs] == [0] * 5
    assert "Another optimum fits equally well" in runs[1].out
    limits = runs[2].table("parameters").set_index("parameter")
    for name, truth in {"ka": 1.3, "ke": 0.18, "V": 20}.items():
        assert 0.8 * truth < limits["low"][name] < truth < limits["high"][name] < 1.2 * truth
    assert "never overwrites" in command("init", "study").err


def test_the_python_example_runs(capsys):
    exec(re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)[0])
    assert "beta" in capsys.readouterr().out


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, heading in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text()):
            assert (page.parent / path).exists()
            assert not heading or re.search(
                f"^#+ {heading.replace('-', '[-, ]+')}$", (page.parent / path).read_text(), re.I | re.M
            )
