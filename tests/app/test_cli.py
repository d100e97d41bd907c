import json
import subprocess
import sys

import pytest

from tests.processes import Shortlist


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "app", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "batch" in result.stdout and "typer" in imported
    assert not imported & {"pydantic", "numpy", "polars"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trian", "train"),
        ("import --evnts x", "--events"),
        ("serve --port 0", "--port"),
        ("imports undo", "ID"),
    ],
)
def test_a_mistyped_command_fails_with_one_line(tmp_path, arguments, cause):
    result = Shortlist(tmp_path).run(*arguments.split(), check=False)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in line and "--help" in line


@pytest.mark.parametrize(("arguments", "command"), [([], "serve"), (["models"], "rollback")])
def test_with_no_command_the_commands_are_listed(tmp_path, arguments, command):
    result = Shortlist(tmp_path).run(*arguments, check=False)
    assert "Error" not in result.stderr
    assert f"\n  {command} " in result.stdout + result.stderr


def test_a_model_with_a_damaged_report_is_still_listed(tmp_path):
    folder = tmp_path / "models" / "20260101-000000-0000"
    folder.mkdir(parents=True)
    for name in ("model.json", "report.json"):
        (folder / name).write_text("{torn")
    (row,) = json.loads(Shortlist(tmp_path).run("models", "list", "--json").stdout)
    assert (row["version"], row["passed"]) == (folder.name, None)
