"""What the fork server concludes from a project's source."""

import pytest
from hpsweep._preload.script_imports import may_set_any


def may_set_temp(folder, source, name="train.py"):
    (folder / name).write_text(source)
    return may_set_any({"TEMP"}, [str(folder / "missing.py"), str(folder / name)])


@pytest.mark.parametrize(
    "source",
    [
        "os.environ['TEMP'] = path",
        "os.environ['TEMP'] += '/trial'",
        "os.environ['A'], os.environ['TEMP'] = paths",
        "del os.environ['TEMP']",
        "os.environ.pop('TEMP')",
        "os.environ.setdefault('TEMP', path)",
        "os.environ.update(TEMP=path)",
        "os.environ |= {'TEMP': path}",
        "os.putenv('TEMP', path)",
        "NAMES = ['TEMP']",
        "load_dotenv(stream=StringIO(f'A=1 TEMP={path}'))",
        "def main():\n    if 'TEMP' not in os.environ: os.environ['TEMP'] = path",
    ],
)
def test_code_that_may_set_a_variable(tmp_path, source):
    assert may_set_temp(tmp_path, source)


@pytest.mark.parametrize(
    "source",
    [
        "TEMP = 0.07",
        "# Set TEMP=/scratch first.",
        "print('anneal the TEMP')",
        "path = os.environ['TEMP']",
        "path = os.environ.get('TEMP', '.')",
        "path = os.getenv('TEMP') or getenv('TEMP')",
        "if 'TEMP' in os.environ: path = os.path.expandvars('$TEMP/data')",
        "os.environ['TEMPERATURE'] = str(TEMP)",
        "print 'TEMP'",
    ],
)
def test_code_that_cannot_set_a_variable(tmp_path, source):
    assert not may_set_temp(tmp_path, source)


def test_any_mention_counts_in_a_file_that_is_not_python(tmp_path):
    assert may_set_temp(tmp_path, "hydra.job.env_set: {TEMP: /scratch}", "config.yaml")
    assert not may_set_temp(tmp_path, "temperature: 0.07", "config.yaml")
