"""Writes single_include/ from include/. With --check, fails instead if that would change it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "include" / "cuctx"
TARGET = ROOT / "single_include" / "cuctx"
BANNER = "// Generated from include/cuctx by tools/single_header.py: don't edit.\n"
BANNER += "// SPDX-License-Identifier: MIT\n#pragma once\n"
INCLUDE = re.compile(r'#include "(.+)"')
REPEATED = {SOURCE / "detail" / "base" / "enter.hpp", SOURCE / "detail" / "base" / "leave.hpp"}
DEFINITIONS = SOURCE / "detail" / "entry" / "definitions.hpp"
DUMP = SOURCE / "detail" / "entry" / "dump" / "at_start.hpp"
CONDITIONAL = re.compile(r"#\s*(if|else|elif|endif)")


def inlined(path: Path, done: set[Path], kept: set[Path], outermost: bool = False) -> str:
    """A header appears once, where it is first included. Those in `kept` stay files of their own."""
    if path not in REPEATED:
        done.add(path)
    lines = []
    implemented: set[Path] = set()
    before_branch: list[set[Path]] = []
    for line in path.read_text().splitlines(keepends=True):
        directive = CONDITIONAL.match(line)
        if directive and directive[1] == "if":
            before_branch.append(set(done))
        elif directive and directive[1] == "endif":
            before_branch.pop()
        elif directive:
            implemented = set(done)
            # One branch can't count on what the other includes.
            done.intersection_update(before_branch[-1])
        include = INCLUDE.match(line)
        other = (path.parent / include[1]).resolve() if include else None
        if other is None or other in kept:
            lines.append("" if line == "#pragma once\n" else line)
        elif other in REPEATED or other == DEFINITIONS:
            # Only the outermost header hides the program's macros and brings the definitions.
            if outermost:
                lines.append(inlined(other, done, kept, outermost=True))
        elif path == DEFINITIONS and other == DUMP:
            # A second copy of all that it needs would add half to the header.
            lines.append(
                "// The file that defines CUCTX_IMPLEMENTATION arms the dump, if it has CUCTX_DUMP too.\n"
            )
            done.update(implemented)
        elif other not in done:
            lines.append(inlined(other, done, kept, outermost=path == DEFINITIONS))
    return "".join(lines)


def generated() -> dict[Path, str]:
    main_header = SOURCE / "cuctx.hpp"
    core: set[Path] = set()
    files = {TARGET / "cuctx.hpp": BANNER + inlined(main_header, core, set(), outermost=True)}
    adapters = set((SOURCE / "adapters").glob("*.hpp"))
    for adapter in adapters:
        files[TARGET / "adapters" / adapter.name] = BANNER + inlined(
            adapter, set(core), adapters | {main_header}, outermost=True
        )
    return files


def main() -> int:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: single_header.py [--check]")
    files = generated()
    stale = [
        path
        for path in {*files, *TARGET.rglob("*.hpp")}
        if not path.exists() or path.read_text() != files.get(path)
    ]
    if sys.argv[1:]:
        for path in stale:
            print(f"{path.relative_to(ROOT)} is stale: run tools/single_header.py")
        return 1 if stale else 0
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path in files:
            path.write_text(files[path])
        else:
            path.unlink()
    return 0


if __name__ == "__main__":
    sys.exit(main())
