"""Runs `cuctx doctor` in front of a stand-in driver, and builds small libraries for it to look at."""

import json
import os
import subprocess
from pathlib import Path

from tools import ROOT, WARNINGS, run

COMMAND = Path(os.environ.get("CUCTX_TEST_BINARIES", ROOT / "build" / "bin")).resolve() / "cuctx"


class Audit:
    def __init__(self, done):
        print(done.stdout, done.stderr)
        self.code, self.errors = done.returncode, done.stderr
        self.json = json.loads(done.stdout)
        self.hints = [f"{hint['id']}:{hint['confidence']}" for hint in self.json["hints"]]
        self.said = "\n".join(f"{hint['evidence']} {hint['fix']}" for hint in self.json["hints"])
        self.has_gaps = self.json["doctor"]["has_gaps"]
        self.not_checked = "\n".join(self.json["doctor"]["not_checked"])
        self.pythons = self.json["doctor"]["python"]
        self.packages = [package["name"] for python in self.pythons for package in python["packages"]]


class Doctor:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def environment(self, LD_LIBRARY_PATH=None, **variables):
        path = self.driver if LD_LIBRARY_PATH is None else f"{LD_LIBRARY_PATH}:{self.driver}"
        chosen = {"PATH": "/nowhere", "HOME": self.folder, "LD_LIBRARY_PATH": path, **variables}
        return {name: str(value) for name, value in chosen.items()}

    def run(self, *command, **variables):
        return subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env=self.environment(**variables),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )

    def __call__(self, *arguments, **variables):
        return Audit(self.run(COMMAND, "doctor", "--json", *arguments, **variables))

    def text(self, *arguments, **variables):
        return self.run(COMMAND, "doctor", *arguments, **variables).stdout


def build_driver(folder):
    source = ROOT / "tests" / "programs" / "healthy_driver.c"
    run("gcc", *WARNINGS, "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1")


def link(path, source="", *needs, flags=(), language="c", rpath=None, runpath=None, versions=None):
    """Builds a library, or a program if `source` has a `main`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = [] if "main(" in source else ["-shared", f"-Wl,-soname,{path.name}"]
    if rpath is not None:
        options += ["-Wl,--disable-new-dtags", "-Xlinker", f"-rpath={rpath}"]
    if runpath is not None:
        options += ["-Wl,--enable-new-dtags", "-Xlinker", f"-rpath={runpath}"]
    if versions is not None:
        path.with_name("versions").write_text(versions)
        options.append(f"-Wl,--version-script={path.with_name('versions')}")
    command = ["gcc" if language == "c" else "g++", "-fPIC", f"-x{language}", "-", "-xnone", "-o", path]
    command += ["-Wl,--no-as-needed,--allow-shlib-undefined", *needs, *options, *flags]
    done = subprocess.run([str(word) for word in command], input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return path
