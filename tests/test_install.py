"""The package runs when installed from a wheel or a git URL, and on the lowest versions that it declares."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from configparser import ConfigParser
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def call(*command, cwd):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))
    }
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of what git would ship, with today's uncommitted edits."""
    folder = tmp_path / "source"
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def as_wheel(source):
    call(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # builds the wheel from the sdist
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        call("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_the_installed_demo_runs(package, source, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    # The dependencies are borrowed, as torch is large. A borrowed folder's editable installs stay inactive.
    (site_packages,) = environment.glob("lib/python*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    call(python, "-m", "pip", *install, package(source), cwd=tmp_path)
    shutil.rmtree(source)

    assert str(site_packages) in call(python, "-c", "import aid_nb; print(aid_nb.__file__)", cwd=tmp_path)
    assert "Certificate" in call(environment / "bin/aid-nb", "demo", cwd=tmp_path)
    assert "<h1" in (tmp_path / "aid-demo/simulated/report.html").read_text(encoding="utf-8")


def test_the_main_job_runs_on_the_lowest_declared_versions():
    """`make test-full` builds the environment. It borrows torch and pytest from this one."""
    python = ROOT / ".venv-lowest/bin/python"
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    declared = map(Requirement, f"{settings['package']['requirements']} {settings['extras']['dask']}".split())
    bounds = {each.name: Version(str(each.specifier).removeprefix(">=")) for each in declared}
    del bounds["torch"]
    script = (
        f"import json, importlib.metadata as m; print(json.dumps([m.version(n) for n in {list(bounds)}]))"
    )
    found = map(Version, json.loads(call(python, "-c", script, cwd=ROOT)))
    assert dict(zip(bounds, found, strict=True)) == bounds
    call(python, "-m", "pytest", "-q", "tests/test_main_job.py", "tests/test_reading.py", cwd=ROOT)
