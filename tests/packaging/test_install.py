"""`toolwire replay` works once installed outside the checkout.

The dependencies are borrowed from the test environment, so nothing is downloaded.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT
from tests.support.command_line import clean_environment
from tests.support.saved_logs import ARGUMENTS, chat_events, sse

PACKAGES = ("toolwire", "toolwire_codecs", "toolwire_workers")
UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

pytestmark = pytest.mark.xdist_group("packaging")


def run(*command, cwd):
    environment = clean_environment(PYTHONPATH="", GIT_CONFIG_GLOBAL=os.devnull)
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree's sources, as a repository of their own."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("codecs", "pipeline", "workers"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")):
        shutil.copy(path, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t", cwd=copy)
    return copy


def declared(requirements, extras=frozenset()):
    """The names of these requirements, and of all that they require in turn."""
    names = set()
    for requirement in map(Requirement, requirements or ()):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            names.add(canonicalize_name(requirement.name))
            names |= declared(requires(requirement.name), requirement.extras)
    return names


def check_install(what, folder):
    run(UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    python = folder / "venv/bin/python"
    [site] = folder.glob("venv/lib/python*/site-packages")
    # A path in a .pth file is searched, but its own .pth files, such as the editable one, are not.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = ("--no-deps", "--no-build-isolation", "--no-cache", "--python", python)
    run(UV, "pip", "install", *flags, what, cwd=folder)

    (folder / "log").write_text(sse(chat_events()))
    call = json.loads(run(folder / "venv/bin/toolwire", "replay", "log", cwd=folder).split("\n")[0])
    assert call["call"]["arguments"] == ARGUMENTS
    assert "replay" in run(folder / "venv/bin/toolwire", "--help", cwd=folder)
    where = f"for name in {PACKAGES}: print(__import__(name).__path__[0])"
    assert run(python, "-c", where, cwd=folder).splitlines() == [str(site / p) for p in PACKAGES]


def test_from_a_wheel_built_from_the_source_archive(source, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    assert {name.partition("/")[0] for name in names} == set(PACKAGES)
    assert {f"{package}/py.typed" for package in PACKAGES} <= set(names)
    check_install(wheel, tmp_path)


def test_from_a_git_url(source, tmp_path):
    check_install(f"toolwire @ git+{source.as_uri()}", tmp_path)


def test_replay_imports_only_what_an_install_brings(tmp_path):
    (tmp_path / "log").write_text("interactions: []\n")
    code = (
        "import sys; before = set(sys.modules); from toolwire_workers.cli import main;"
        "main(['replay', '--format=table', 'log']); print(*set(sys.modules) - before)"
    )
    modules = run(sys.executable, "-c", code, cwd=tmp_path).splitlines()[-1].split()
    owners = packages_distributions()
    used = {canonicalize_name(d) for module in modules for d in owners.get(module, ())}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {"msgspec", "pyyaml", "rich"} <= used <= declared(project["dependencies"]) | {"toolwire"}
