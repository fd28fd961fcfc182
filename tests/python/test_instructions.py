"""What cuctx reads in machine code, against NVIDIA's disassembler."""

import json
import re
import shutil

import pytest

from tools import HOST, ROOT, made_once, package_folder, run

PROGRAMS = ROOT / "tests" / "programs"
LINE = re.compile(r"/\*(\w{4,})\*/ +(@!?\w+ +)?([^;]+?) *; +/\* (0x\w+) \*/\s+/\* (0x\w+) \*/")
ACCESS = re.compile(r"(LD|ST|ATOM|RED)[GSL]?\b|LDGSTS")
BANKS = {"R": 0, "UR": 256, "P": 512, "UP": 520}
ZERO = 255


@pytest.fixture(scope="session")
def reader(shared):
    def build(folder):
        source = PROGRAMS / "read_instructions.cpp"
        run("g++", "-std=c++17", "-O1", "-DFMT_HEADER_ONLY", *HOST, source, "-o", folder / "read")

    return made_once(shared / "read_instructions", build) / "read"


def number_of(name):
    found = re.fullmatch(r"(U?[RP])(\d+)", name)
    return BANKS[found[1]] + int(found[2]) if found else ZERO


def bytes_of(name):
    if vector := re.search(r"\.B?F(16|32)x(\d)", name):
        return int(vector[1]) * int(vector[2]) // 8
    width = re.search(r"\.[USF]?(8|16|64|128|256)\b", name)
    return int(width[1]) // 8 if width else 4


def check_access(text, read):
    name = text.split()[0]
    assert read["bytes"] in (0, bytes_of(name)) if ".256" in name else read["bytes"] == bytes_of(name), text
    if not read["known"] or not read["bytes"]:
        return
    parts = re.findall(r"\[([^]]+)\]", text)[-1].split("+")
    registers = {part[0]: part.split(".") for part in parts if part[0] in "RU"}
    base, *modifiers = registers.get("R", ["RZ"])
    shown = {
        "base": number_of(base),
        "scale": next((int(one[1:]) for one in modifiers if one[0] == "X"), 1),
        "uniform": number_of(registers.get("U", ["URZ"])[0]),
        "offset": sum(int(part, 16) for part in parts if "0x" in part),
    }
    assert {key: read[key] for key in shown} == shown, text
    assert "U32" not in modifiers, text


def written_by(text):
    """The registers and predicates that lead its operands, as far as the text alone tells."""
    name, *operands = re.split(r",? +", text)
    if re.match(
        r"ST|RED\b|REDG|BRA|BRX|EXIT|RET|CALL|WARPSYNC|BAR|NANOSLEEP|LDGSTS|BSSY|BREAK|R2P|CCTL", name
    ):
        return []
    written = []
    for operand in operands:
        is_predicate = re.fullmatch(r"U?P[\dT]", operand)
        has_register = any(r < BANKS["P"] for r in written)
        if not is_predicate and (has_register or not re.fullmatch(r"U?R(\d+|Z)", operand)):
            break
        if not is_predicate and re.search(r"SETP|FCHK|PLOP|VOTEU?\.", name) and written:
            break
        written.append(number_of(operand) if operand[-1] != "T" else BANKS["P"] + 7)
        if (
            not is_predicate
            and written[-1] != ZERO
            and re.search(r"\.WIDE|^U?LD.*\.64|^D(ADD|MUL|FMA)", name)
        ):
            written.append(written[-1] + 1)
    return written[: 2 if re.search("SETP|PLOP", name) else 3]


def check_code(cubin, arch, reader, folder):
    nvdisasm = shutil.which("nvdisasm") or package_folder("nvidia") / "cu13" / "bin" / "nvdisasm"
    listing = run(nvdisasm, "-c", "-hex", cubin)
    lines = LINE.findall(listing)
    labels = dict(re.findall(r"^(\.L_x_\d+):\s+/\*(\w+)\*/", listing, re.MULTILINE))
    (folder / "words").write_text("".join(f"{low} {high}\n" for *_, low, high in lines))
    answers = run(reader, arch, folder / "words").splitlines()
    for (place, guard, text, *_), answer in zip(lines, answers, strict=True):
        read = json.loads(answer)
        if ACCESS.match(text):
            check_access(text, read)
        else:
            assert read["bytes"] == 0, text
        assert not (set(written_by(text)) - {ZERO, BANKS["P"] + 7}) & set(read["keeps"]), text
        assert read["jumps"] == bool(re.match(r"BRA|CALL\.REL", text)), text
        if (target := read["jumps"] and re.search(r"`\((.+)\)", text)) and target[1] in labels:
            assert int(place, 16) + 16 * (1 + read["distance"]) == int(labels[target[1]], 16), text
        if not read["goes_on"]:
            assert not guard and re.fullmatch(r"EXIT|BRA `.*|RET\..*", text), text
    return len(lines)


@pytest.mark.parametrize("arch", [75, 80, 89, 90, 100, 120])
def test_machine_code(arch, reader, tmp_path):
    cubin = tmp_path / "code.cubin"
    run("nvcc", "-std=c++17", "-cubin", f"-arch=sm_{arch}", PROGRAMS / "every_access.cu", "-o", cubin)
    assert check_code(cubin, arch, reader, tmp_path) > 1000
