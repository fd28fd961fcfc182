"""Runs programs under `cuctx run`, in front of the stand-in driver."""

import json
import sys
import textwrap

from tools import ROOT, run

SCRIPTS = ROOT / "tests" / "python" / "scripts"
PRELUDE = "from ctypes import *; from stand_in import *\n"


class Watched:
    def __init__(self, site, drivers, folder):
        self.command = site / "cuctx" / "bin" / "cuctx"
        self.driver = drivers / "new" / "libcuda.so.1"
        self.folder = folder
        self.variables = {
            "LD_LIBRARY_PATH": drivers / "new",
            "XDG_CACHE_HOME": folder / "cache",
            "PYTHONPATH": f"{SCRIPTS}:{site}:{folder}/site-packages",
        }

    def run(self, *command, code=0, **variables):
        report = self.folder / "report.json"
        self.output = run(
            *["timeout", "60", self.command, "run", "--report", report, "--", *command],
            code=code,
            cwd=self.folder,
            **self.variables | variables,
        )
        self.report = json.loads(report.read_text()) if report.exists() else None
        self.blame = self.report and self.report["blame"]
        self.launch = self.blame and self.blame["launches"] and self.blame["launches"][0]
        return self

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PRELUDE + textwrap.dedent(text).lstrip("\n"))
        return path

    def script(self, text, python=sys.executable, **variables):
        """The text begins at line 2."""
        return self.run(python, self.write("program.py", text), **variables)

    def own_lines(self):
        return [frame["line"] for frame in self.launch["stack"] if frame["file"].endswith("program.py")]

    def values(self):
        return [argument["value"] for argument in self.launch["arguments"]]
