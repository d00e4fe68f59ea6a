"""What a new user meets first: init, --help, the schema, and every config in the manual."""

import json
import re

import jsonschema
import pytest
import tomllib
from support import ROOT, SANITIZED, toml

SCHEMA = json.loads((ROOT / "launcher" / "templates" / "config.schema.json").read_text())
FOLDERS = "benchmarks", "core", "docs", "launcher", "sweep", "tests"
PAGES = [*ROOT.glob("*.md"), *(it for name in FOLDERS for it in (ROOT / name).rglob("*.md"))]
COMMANDS = [
    "init",
    "run",
    "check",
    "sbatch",
    "status",
    "report",
    "logs",
    "clean",
    "stop",
    "add",
    "replay",
]


@pytest.mark.parametrize("kind", ["python", "command", "plugin"])
def test_what_init_writes_runs_as_it_is(sweep, kind):
    if kind == "plugin" and SANITIZED:
        pytest.skip("a plain plugin does not suit a sanitized build")
    sweep.command("init", kind)
    assert "No findings" in sweep.command("check", "config.toml").out
    sweep.command("config.toml", ranks=2)
    sweep.directory = sweep.folder / "runs" / "config"
    assert sweep.best()["score"] < 1e-3
    config = sweep.folder / "config.toml"
    jsonschema.validate(tomllib.loads(config.read_text()), SCHEMA)
    jsonschema.validate(tomllib.loads((sweep.directory / "config.toml").read_text()), SCHEMA)
    config.write_text("mine")
    assert "is here already" in sweep.command("init", kind, status=2).err
    assert config.read_text() == "mine"


def test_every_command_has_an_example(sweep):
    listed = re.findall(r"^  ([a-z]+)  +[A-Z]", sweep.command("--help").out, re.M)
    assert listed == COMMANDS
    for command in COMMANDS:
        assert re.search(r"Example:\s.*hpsweep", sweep.command(command, "--help").out, re.S)


def offered(sweep, override):
    """The words that the parser offers in place of a wrong one."""
    err = sweep.command("check", sweep.config, "--set", override, status=2).err
    return set(re.search(r"use (?:one of )?(.*)", err)[1].split(", "))


def test_the_schema_has_the_parsers_keys_and_keywords(sweep):
    sweep.write(data={"path": "."})
    tables = SCHEMA["properties"]
    assert offered(sweep, "zzzzzz.x=1") == set(tables)
    for name, table in tables.items():
        if table.get("additionalProperties") is not False:
            continue
        assert offered(sweep, f"{name}.zzzzzz=1") == set(table["properties"])
        for key, rule in table["properties"].items():
            if "enum" in rule and name == "trial":
                sweep.write(trial={"command": ["true"]})  # A plugin takes fewer keys.
            assert "enum" not in rule or offered(sweep, f"{name}.{key}=zzzzzz") == set(rule["enum"])
        sweep.write(data={"path": "."})
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"params": {"model": {"lr": {"uniform": [1]}}}}, SCHEMA)


def manual_configs():
    for page in PAGES:
        yield from re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)
    yield from (
        path.read_text() for path in ROOT.glob("examples/**/*.toml") if "runs" not in path.parts
    )


def test_every_config_in_the_manual_and_the_examples_loads(sweep, fashion):
    """A fragment gets what it leaves out, and the files that it names are made."""
    for name in ("train.py", "plain.py", "ddp.py", "with_lightning.py", "unchanged.py", "train"):
        (sweep.folder / name).write_text("def train(trial): pass")
        (sweep.folder / name).chmod(0o755)
    (sweep.folder / "search.py").write_text("def make(): pass")
    for batch in range(1, 6):
        (sweep.folder / f"data_batch_{batch}.bin").write_bytes(bytes(3073))
    (sweep.folder / "fashion-mnist").symlink_to(fashion)
    defaults = {"lr": {"loguniform": [1e-4, 1]}, "amp": True}
    sweep.write(
        sweep={"trials": 1, "metric": "loss", "directory": "runs/old"},
        params={"loss": 1, **defaults},
    ).run()
    texts = list(manual_configs())
    assert len(texts) > 25
    for text in texts:
        tables = tomllib.loads(text)
        for name in re.findall(r'"(\w+\.py)[:"]', text):
            (sweep.folder / name).touch()
        jsonschema.validate(tables, SCHEMA)
        tables["sweep"] = {"metric": "loss", "mode": "min", "trials": 64, **tables.get("sweep", {})}
        trial = tables.setdefault("trial", {"plugin": "synthetic"})
        if not {"plugin", "python", "command", "optuna"} & set(trial):
            trial["command"] = ["true"]
        tables.setdefault("params", defaults)
        sweep.config.write_text(
            "".join(f"{name} = {toml(table)}\n" for name, table in tables.items())
        )
        sweep.command("sbatch", sweep.config, env={"SCRATCH": str(sweep.folder), "CIFAR10": "."})


def test_the_manuals_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text()))
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")} <= linked


def test_the_pages_that_the_code_names_exist():
    sources = [ROOT / "dev"]
    for folder in ("benchmarks", "core", "examples", "launcher", "packaging", "python", "sweep"):
        sources += [path for path in (ROOT / folder).rglob("*.*") if "runs" not in path.parts]
    texts = [path.read_text(errors="replace") for path in sources if path.is_file()]
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_reference_names_every_key():
    pages = [*ROOT.glob("docs/reference/*.md"), ROOT / "launcher" / "README.md"]  # For stored keys.
    reference = "".join(page.read_text() for page in pages)
    for name, table in SCHEMA["properties"].items():
        for key in table.get("properties", {}):
            assert re.search(rf"`({name}\.)?{key}[` ]", reference), f"{name}.{key}"
