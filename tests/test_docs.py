import re
from pathlib import Path

from gpsim.settings import Settings, read_settings
from tests import toys

ROOT = Path(__file__).parents[1]


def test_the_python_page_runs(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL
    )
    result = toys.python("".join(blocks), cwd=tmp_path)
    assert result.stderr == ""
    assert result.stdout.endswith("(150, 150)\n")


def test_the_manual_lists_every_setting():
    listed = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs/training.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert listed == list(Settings.model_fields)


def test_the_example_settings_load():
    assert read_settings(None, ROOT / "experiments/longer.yaml", ["generations=7"]) == Settings(
        population=300, generations=7
    )
