"""The doctor's library search and symbol check, against the real loader."""

import os
import platform
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from doctor import COMMAND, link

SCALE = int(os.environ.get("CUCTX_TEST_SCALE", "1"))
SHOW_MAPS = """
#include <stdio.h>
int main(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""
OPEN_MODULE = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
# The doctor lists the libraries that are named like NVIDIA's.
NAMES = [f"libnpp{letter}.so" for letter in "abcd"]


def hint_for(message):
    return "undefined-symbol" if re.search("undefined symbol|version `", message) else "missing-library"


class Layout:
    """Libraries that need each other, in random folders, in sound and unsound copies."""

    def __init__(self, root, seed):
        self.root, self.dice = root, random.Random(seed)
        self.folders = ["one", "two", "deep/three", "lib64", f"lib/{platform.machine()}-linux-gnu"]
        for folder in self.folders:
            (root / folder).mkdir(parents=True)
        (root / "alias").symlink_to("deep/three")
        self.is_versioned = {name: self.dice.random() < 0.5 for name in NAMES}
        self.needs = {
            name: [later for later in NAMES[at + 1 :] if self.dice.random() < 0.45]
            for at, name in enumerate(NAMES)
        }
        for name in reversed(NAMES):
            self.library(root / "linked" / name, "sound", {})
            for folder in self.dice.sample(self.folders, self.dice.choice([2, 3, 4])):
                subfolder = self.dice.choice(
                    [""] * 6 + ["glibc-hwcaps/x86-64-v2", "glibc-hwcaps/none", "tls"]
                )
                kind = self.dice.choice(["sound"] * 16 + ["old", "older", "foreign", "text", "link", "link"])
                self.library(root / folder / subfolder / name, kind, self.run_path(folder))

    def library(self, path, kind, run_path):
        name = path.name
        word = name[3:7]
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "text":
            return path.write_text("a linker script, or a pointer to a large file; " * 3)
        if kind == "link":
            self.library(self.root / "store" / str(self.dice.random()) / name, "sound", run_path)
            return path.symlink_to(max((self.root / "store").glob(f"*/{name}"), key=os.path.getmtime))
        source = self.uses(self.needs[name]) + f"void {word}_first(void) {{}}"
        source += "" if kind in ("old", "older") else f"void {word}(void) {{}}"
        versions = f"V1 {{ global: {word}_first; }};" + ("" if kind == "older" else "V2 { global: *; } V1;")
        needs = [self.root / "linked" / need for need in self.needs[name]]
        link(path, source, *needs, versions=versions if self.is_versioned[name] else None, **run_path)
        if kind == "foreign":
            with open(path, "r+b") as file:
                file.seek(18)
                file.write(b"\x2b\x00")

    @staticmethod
    def uses(names):
        return "".join(
            f"void {name[3:7]}(void); void use_{name[3:7]}(void) {{ {name[3:7]}(); }}" for name in names
        )

    def entries(self, origin, count):
        spellings = [
            f"{self.root}/$LIB",
            f"{self.root}/${{LIB}}/",
            f"{self.root}/alias",
            f"{self.root}/absent",
        ]
        for folder in self.folders:
            relative = os.path.relpath(folder, origin)
            spellings += [f"{self.root}/{folder}", f"$ORIGIN/{relative}", f"${{ORIGIN}}/{relative}//", folder]
        return self.dice.sample(spellings, count)

    def run_path(self, origin):
        kind = self.dice.choice(["rpath", "rpath", "runpath", None])
        return {kind: ":".join(self.entries(origin, self.dice.randint(2, 6)))} if kind else {}

    def user(self, path, source):
        names = self.dice.sample(NAMES, self.dice.randint(1, 3))
        needs = [self.root / "linked" / name for name in names]
        run_path = self.run_path(os.path.relpath(path.parent, self.root))
        return link(path, self.uses(names) + source, *needs, **run_path)

    def variables(self, origin):
        chosen = {"LD_BIND_NOW": 1}
        if self.dice.random() < 0.8:
            chosen["LD_LIBRARY_PATH"] = self.dice.choice(":;").join(
                self.entries(origin, self.dice.randint(1, 4))
            )
        if self.dice.random() < 0.2:
            chosen["LD_PRELOAD"] = f"{self.root}/linked/{NAMES[-1]} libabsent.so"
        return chosen


def compare(real, audit, root):
    stops = [hint.split(":")[0] for hint in audit.hints if hint.startswith(("missing-", "undefined-"))]
    if real.returncode != 0:
        assert audit.code == 1 and stops == [hint_for(real.stderr)], real.stderr
        return
    assert stops == []
    listed = {library["path"] for library in audit.json["machine"]["libraries"]}
    assert {str((root / path).resolve()) for path in listed} == set(
        re.findall(r"/\S+/libnpp.\.so", real.stdout)
    )


@pytest.mark.parametrize("seed", range(10 * SCALE))
def test_generated_layouts_load_as_with_the_real_loader(doctor, tmp_path, seed):
    layout = Layout(tmp_path, seed)
    program = layout.user(tmp_path / "deep" / "bin" / "program", SHOW_MAPS)
    (tmp_path / "started").symlink_to(program)
    module = layout.user(tmp_path / "deep" / "module" / "module.abi3.so", "")
    python = Path(sys.executable).resolve()
    for _ in range(4):
        variables = layout.variables("deep/bin")
        compare(doctor.run("./started", **variables), doctor("./started", **variables), tmp_path)
        real = doctor.run(python, "-S", "-c", OPEN_MODULE, module, **variables)
        compare(real, doctor(python, module, **variables), tmp_path)


def test_a_library_that_was_copied_in_needs_ldconfig(doctor, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("no mount namespace can be made")
    library = link(tmp_path / "local" / "libnppa.so", "void a(void) {}")
    link(tmp_path / "local" / "libother.so")
    link(tmp_path / "program", SHOW_MAPS, library)
    (tmp_path / "conf").write_text(f"include /etc/ld.so.conf.d/*.conf\n{tmp_path}/local\n")
    ldconfig = [
        shutil.which("ldconfig") or "/sbin/ldconfig",
        "-X",
        "-f",
        tmp_path / "conf",
        "-C",
        tmp_path / "cache",
    ]
    mounts = 'mount --bind cache /etc/ld.so.cache && mount --bind conf /etc/ld.so.conf && exec "$@"'

    def inside(*command):
        return doctor.run("unshare", "--mount", "sh", "-c", mounts, "sh", *command, PATH=os.environ["PATH"])

    library.rename(tmp_path / "kept")
    subprocess.run(ldconfig, check=True, capture_output=True)
    (tmp_path / "kept").rename(library)
    assert inside("./program").returncode == 127
    said = inside(COMMAND, "doctor", "./program").stdout
    assert "[proven] missing-library" in said and "sudo ldconfig" in said
    subprocess.run(ldconfig, check=True, capture_output=True)
    assert inside("./program").returncode == 0
    assert inside(COMMAND, "doctor", "./program").returncode == 0


@pytest.fixture
def shadowed(tmp_path):
    """A program whose cuSPARSE needs a newer nvJitLink than the one in `toolkit`."""
    versions = "libnvJitLink.so.13 { global: *; };"
    for folder in ("toolkit", "another"):
        link(tmp_path / folder / "libnvJitLink.so.13", "void first(void) {}", versions=versions)
    newer = link(
        tmp_path / "wheel" / "libnvJitLink.so.13",
        "void first(void) {} void later(void) {}",
        versions=versions,
    )
    source = "void later(void); void sparse(void) { later(); }"
    sparse = link(tmp_path / "wheel" / "libcusparse.so.12", source, newer, runpath="$ORIGIN")
    return link(
        tmp_path / "program", "void sparse(void); int main(void) { sparse(); }", sparse, runpath=sparse.parent
    )


@pytest.mark.parametrize(
    "variables",
    [
        {"LD_LIBRARY_PATH": "toolkit"},
        {"LD_LIBRARY_PATH": "absent;toolkit/:another"},
        {"LD_PRELOAD": "toolkit/libnvJitLink.so.13"},
    ],
)
def test_the_fix_for_a_shadowed_library_works(doctor, shadowed, variables):
    assert doctor(shadowed).hints == []
    assert doctor.run(shadowed, **variables).returncode == 127
    audit = doctor(shadowed, **variables)
    assert audit.code == 1 and audit.hints == ["undefined-symbol:likely"]
    assert "`later`" in audit.said and "wheel/libnvJitLink.so.13, which would serve" in audit.said
    script = "; ".join([*re.findall("`(export .*?)`", audit.said), str(shadowed)])
    assert doctor.run("/bin/sh", "-c", script, PATH=os.environ["PATH"], **variables).returncode == 0


def test_a_folder_that_others_need_stays_on_the_path(doctor, shadowed, tmp_path):
    needed = link(tmp_path / "toolkit" / "libnppa.so")
    source = "void sparse(void); int main(void) { sparse(); }"
    link(shadowed, source, tmp_path / "wheel" / "libcusparse.so.12", needed, runpath=tmp_path / "wheel")
    (fix,) = re.findall("`(export .*?)`", doctor(shadowed, LD_LIBRARY_PATH="toolkit").said)
    assert doctor.run("/bin/sh", "-c", f"{fix}; {shadowed}", LD_LIBRARY_PATH="toolkit").returncode == 0


@pytest.mark.parametrize("abi", [0, 1])
def test_a_library_for_the_other_abi(doctor, tmp_path, abi):
    def build(name, source, value, *needs):
        source = f"#include <string>\nnamespace core {{ std::string label(); }}\n{source}"
        flags = [f"-D_GLIBCXX_USE_CXX11_ABI={value}"]
        return link(tmp_path / name, source, *needs, flags=flags, language="c++", rpath="$ORIGIN")

    core = build("libnppcore.so", "std::string core::label() { return {}; }", abi)
    user = "void host(); void use() { host(); core::label(); }"
    assert doctor(build("same.so", user, abi, core)).hints == ["undefined-symbol:possible"]
    audit = doctor(build("other.so", user, 1 - abi, core))
    assert audit.code == 1 and audit.hints == ["undefined-symbol:likely"]
    assert "`core::label()`" in audit.said and f"`-D_GLIBCXX_USE_CXX11_ABI={abi}`" in audit.said


def test_a_version_or_a_variable_that_is_gone_stops_the_program(doctor, tmp_path):
    library = link(tmp_path / "libnppa.so", "int count;", versions="NEW { global: *; };")
    program = link(
        tmp_path / "program", "extern int count; int main(void) { return count; }", library, rpath="$ORIGIN"
    )
    assert doctor(program).hints == []
    for source, version, words in [("int count;", "OLD", "version NEW"), ("int other;", "NEW", "`count`")]:
        link(library, source, versions=version + " { global: *; };")
        assert doctor.run(program).returncode != 0
        audit = doctor(program)
        assert audit.hints == ["undefined-symbol:proven"] and words in audit.said


def test_weak_and_uncalled_symbols_are_no_alarm(doctor, tmp_path):
    source = "__attribute__((weak)) void weak(void); void never(void); void f(void) { weak(); never(); }"
    program = link(tmp_path / "program", SHOW_MAPS, link(tmp_path / "libnppa.so", source), rpath="$ORIGIN")
    assert doctor.run(program).returncode == 0
    audit = doctor(program)
    assert audit.code == 0 and "`never`" in audit.said and "weak`" not in audit.said


def test_what_a_plug_in_expects_of_its_host_is_said_and_not_passed(doctor, tmp_path):
    host = link(tmp_path / "elsewhere" / "libhost.so", "void host(void) {}")
    plugin = link(tmp_path / "plugin.so", "void host(void); void f(void) { host(); }", host)
    audit = doctor(plugin)
    assert audit.code == 0 and audit.has_gaps and "for lack of libhost.so" in audit.not_checked
    assert doctor.text(plugin).startswith("cuctx: this can run here, as far as it was checked\n")


def test_cuda_counts_through_another_library(doctor, tmp_path):
    middle = link(tmp_path / "libmiddle.so", "", link(tmp_path / "libcublas.so.13"), rpath="$ORIGIN")
    assert doctor(link(tmp_path / "program", SHOW_MAPS, middle, rpath="$ORIGIN")).hints == []
    assert doctor(link(tmp_path / "plain", SHOW_MAPS)).hints == ["built-without-cuda:likely"]


def test_thousands_of_missing_libraries_are_counted(doctor, tmp_path):
    nameless = tmp_path / "nameless"
    subprocess.run(["gcc", "-shared", "-nostdlib", "-xc", "/dev/null", "-o", nameless], check=True)
    (tmp_path / "gone").mkdir()
    for number in range(4000):
        (tmp_path / "gone" / f"lib{number}.so").symlink_to(nameless)
    for number in range(800):
        (tmp_path / f"path{number}").mkdir()
    flags = [f"-L{tmp_path}/gone", *(f"-l{number}" for number in range(4000))]
    run_path = ":".join(f"$ORIGIN/path{number}" for number in range(800))
    link(tmp_path / "path799" / "lib7.so")
    audit = doctor(link(tmp_path / "program", SHOW_MAPS, flags=flags, runpath=run_path))
    assert audit.hints == ["missing-library:proven"] and "and 3992 more" in audit.said


def test_damaged_libraries_never_crash_it(doctor, tmp_path):
    library = link(
        tmp_path / "libnppa.so", "int puts(); void a(void) { puts(); }", versions="V { global: *; };"
    )
    program = link(tmp_path / "program", "void a(void); int main(void) { a(); }", library, rpath="$ORIGIN")
    whole, dice, verdicts = library.read_bytes(), random.Random(1), set()
    dynamic = whole.index((14).to_bytes(8, "little"), 0x2000)
    for _ in range(60 * SCALE):
        damaged = bytearray(whole)
        for _ in range(dice.randint(1, 8)):
            at = dice.choice([dice.randrange(1500), dynamic + dice.randrange(400)])
            damaged[at : at + 2] = dice.choice([b"\0\0", b"\xff\xff", dice.randbytes(2)])
        library.write_bytes(damaged)
        verdicts.add(doctor(program).code)
    assert verdicts == {0, 1}
