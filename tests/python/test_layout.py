"""The layers of include/cuctx, and the digest of what libraries share. See docs/internals.md."""

import os
import re
import zlib
from pathlib import PurePosixPath

import pytest

from tools import HEADERS, run

# What a layer may include directly. All that lies below those is allowed too.
BELOW = {
    "public": ["capture"],
    "entry": ["report", "record"],
    "report": ["collect", "diagnose", "render", "record"],
    "collect": ["record", "cuda", "model"],
    "diagnose": ["model"],
    "render": ["model"],
    "record": ["capture", "cuda"],
    "capture": ["base"],
    "cuda": ["base"],
    "model": ["base"],
    "base": [],
}
PLAIN_DATA = ["error.hpp", "evidence.hpp", "launch_info.hpp", "machine.hpp", "report.hpp"]
DEFINITIONS = "detail/entry/definitions.hpp"
RELEASED = """
    audit.hpp check.hpp config.hpp cuctx.h cuctx.hpp describe.hpp device_assert.hpp dtype.hpp error.hpp
    evidence.hpp handler.hpp implementation.hpp launch.hpp launch_config.hpp launch_info.hpp machine.hpp
    mode.hpp report.hpp runtime.hpp scope.hpp state.hpp status.hpp synchronize.hpp tensor.hpp value.hpp
    adapters/cupti.hpp adapters/dlpack.hpp adapters/mdspan.hpp adapters/thrust.hpp adapters/torch.hpp
    adapters/torch_launch.hpp adapters/torch_stable.hpp
"""
SHARED_FILES = [
    "detail/base/kinds.hpp",
    "detail/base/marking.hpp",
    "detail/capture/assertion.hpp",
    "detail/capture/callback.hpp",
    "detail/capture/numbers.hpp",
    "detail/capture/request.hpp",
    "detail/capture/scope_stack.hpp",
    "detail/capture/site.hpp",
    "detail/capture/wire.hpp",
    "detail/cuda/attributes.hpp",
    "detail/model/inquiry.hpp",
    "detail/record/history.hpp",
    "detail/record/process.hpp",
    "detail/record/settings.hpp",
    "detail/report/mailbox.hpp",
    *PLAIN_DATA,
]
# The other types of these files stay within one library.
SHARED_TYPES = {
    "detail/base/platform/threads.hpp": ["mutex", "release_flag", "thread_slot"],
    "detail/capture/call.hpp": ["enclosing_launch", "open_launch"],
    "detail/entry/process.hpp": ["whole_process"],
}
TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d[\w']*|\w+|\S""", re.DOTALL)


def text_of(name):
    return (HEADERS / name).read_text()


def is_private(name):
    return name.startswith("detail/")


def layer_of(name):
    if is_private(name):
        return name.split("/")[1]
    return "model" if name in PLAIN_DATA else "public"


def reach_of(layer):
    return {layer}.union(*map(reach_of, BELOW[layer]))


def ends_with_definitions(text):
    return text.rstrip().endswith(f'#include "{DEFINITIONS}"')


def may_include(name, text, other):
    if other == DEFINITIONS:
        return not is_private(name) and ends_with_definitions(text) and text.count(DEFINITIONS) == 1
    if other == "implementation.hpp":
        return name == DEFINITIONS
    if name == "implementation.hpp" and layer_of(other) == "entry":
        return True
    if name == "adapters/cupti.hpp" and other.startswith("detail/entry/watch/"):
        return True
    if layer_of(name) == "entry" and not is_private(other) and ends_with_definitions(text_of(other)):
        return True
    if layer_of(name) == "public" and not is_private(other):
        return True
    return layer_of(other) in reach_of(layer_of(name))


def forbidden_includes(name, text):
    included = [
        os.path.normpath(PurePosixPath(name).parent / relative) if relative else rooted
        for relative, rooted in re.findall(r'^\s*#\s*include\s*(?:"(.+?)"|<cuctx/(.+?)>)', text, re.MULTILINE)
    ]
    return [other for other in included if not may_include(name, text, other)]


def test_each_layer_includes_only_what_lies_below():
    names = [str(path.relative_to(HEADERS)) for path in HEADERS.rglob("*.h*")]
    assert {layer_of(name) for name in names} == set(BELOW)
    assert [(name, other) for name in names for other in forbidden_includes(name, text_of(name))] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("detail/base/new.hpp", '#include "../capture/wire.hpp"'),
        ("detail/capture/new.hpp", '#  include "../cuda/driver.hpp"'),
        ("detail/record/new.hpp", '#include "../../report.hpp"'),
        ("detail/record/new.hpp", "#include <cuctx/detail/report/deliver.hpp>"),
        ("detail/diagnose/setup/new.hpp", '#include "../../render/text.hpp"'),
        ("detail/collect/new.hpp", '#include "../../scope.hpp"'),
        ("detail/report/new.hpp", '#include "../entry/definitions.hpp"'),
        ("detail/entry/new.hpp", '#include "../../adapters/torch.hpp"'),
        ("adapters/new.hpp", '#include "../detail/entry/watch/watcher.hpp"'),
        ("report.hpp", '#include "tensor.hpp"'),
        ("new.hpp", '#include "detail/record/history.hpp"'),
        ("new.hpp", '#include "implementation.hpp"'),
        ("new.hpp", f'#include "{DEFINITIONS}"\nvoid declared_too_late();'),
    ],
)
def test_a_bad_include_is_rejected(name, text):
    assert len(forbidden_includes(name, text)) == 1


def test_the_pure_layers_need_no_cuda():
    pure = sorted(
        path for name in ["diagnose", "model", "render"] for path in HEADERS.glob(f"detail/{name}/**/*.hpp")
    )
    includes = [f"-include{path}" for path in pure]
    opened = run("g++", "-std=c++17", "-fsyntax-only", "-H", *includes, "-xc++", os.devnull)
    # Some distributions put CUDA's headers where every compiler finds them.
    assert not re.search(r"/(cuda|cuda_runtime|driver_types)\.h$", opened, re.MULTILINE)


def test_the_released_headers_are_still_there():
    assert [name for name in RELEASED.split() if not (HEADERS / name).is_file()] == []


def declarations(text):
    """Those at namespace scope, each as its tokens with spaces between them."""
    text = re.sub(r"^\s*#(.*\\\n)*.*|^CUCTX_\w*(BEGIN|END)$", "", text, flags=re.MULTILINE)
    tokens, depth = [], 0
    for token in TOKEN.findall(text):
        if token.startswith(("//", "/*")) or (token in "};" and not tokens):
            continue
        if token == "{" and "namespace" in tokens[:2]:
            tokens = []
            continue
        tokens.append(token)
        depth += (token in "{(") - (token in "})")
        if depth == 0 and token in "};":
            yield " ".join(tokens)
            tokens = []


def layout_of(text):
    """The definitions of types by their names, with the aliases and constants that they may be made of."""
    patterns = [
        r"(?:template < .*? > )??(?:struct|class|union|enum class|enum) (?:alignas \( \w+ \) )?(\w+) [:{]",
        r"using (\w+) =",
        r"(?:inline )?constexpr [\w: ]+ (\w+) =",
    ]
    matches = (re.match(pattern, found) for found in declarations(text) for pattern in patterns)
    return {match[1]: match.string for match in matches if match}


def test_the_layout_ignores_comments_and_free_functions():
    before = """
        constexpr int most = 4;
        namespace inner {
        template <class T>
        void first(T t = {}) { struct local { char brace = '}'; }; }
        struct alignas(64) head : base { int sizes[most]; };  // }
        }
        enum class kind : char { one, two };
    """
    assert list(layout_of(before)) == ["most", "head", "kind"]
    for old, new in [("// }", "/* { */"), ("{ int", "{\n  int"), ("char brace", "int brace")]:
        assert layout_of(before.replace(old, new)) == layout_of(before)
    for old, new in [("= 4", "= 5"), ("int sizes", "float sizes"), ("one, two", "two, one"), ("64", "32")]:
        assert layout_of(before.replace(old, new)) != layout_of(before)


def test_the_digest_follows_the_shared_types():
    """Libraries whose types differ must not find each other's state, even if all sizes agree."""
    shared = [found for name in SHARED_FILES for found in layout_of(text_of(name)).values()]
    shared += [layout_of(text_of(name))[type_] for name, types in SHARED_TYPES.items() for type_ in types]
    digest = f"0x{zlib.crc32(' '.join(sorted(shared)).encode()):08x}"
    stated = re.search(r"layout_digest = (\w+);", text_of("detail/entry/process.hpp"))[1]
    assert stated == digest, f"a shared type has changed: set layout_digest in entry/process.hpp to {digest}"
