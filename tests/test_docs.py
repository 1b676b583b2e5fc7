"""The docs' examples are checked against the product."""

import re
import shlex
from pathlib import Path

import pytest

from pinnbio import configure
from pinnbio.problem.model import Model
from pinnbio.problem.spec import read_model

ROOT = Path(__file__).parents[1]
TEXT = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])
COMMANDS = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^pinnbio \S+=.*", TEXT, re.MULTILINE)]


@pytest.mark.parametrize(
    "arguments", [words for words in COMMANDS if not any("data=" in word for word in words)], ids=" ".join
)
def test_commands_compose(arguments):
    assert len(configure(*arguments)[0].data) > 0


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(states:.*?)```", TEXT, re.DOTALL))
def test_models_parse(text, tmp_path):
    (tmp_path / "m.yaml").write_text(text)
    assert len(Model(read_model(tmp_path / "m.yaml")).searched) >= 2
