import inspect
import re
import runpy
from pathlib import Path

from hypothesis import settings

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"


def test_the_examples_pass(tmp_path):
    script = tmp_path / "examples.py"
    script.write_text(
        "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    )
    before = settings.get_current_profile_name()
    settings.register_profile("seeded", derandomize=True, database=None)
    settings.load_profile("seeded")
    try:
        tests = [value for name, value in runpy.run_path(str(script)).items() if name.startswith("test_")]
    finally:
        settings.load_profile(before)
    assert len(tests) == 5
    for test in tests:
        test(*[tmp_path for _ in inspect.signature(test).parameters])
