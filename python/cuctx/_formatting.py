"""Whether an extension needs the whole of fmt, which takes each of its files a second or two to read."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_FORMATS = re.compile(r"\bfmt\s*(::|/)|namespace\s+fmt\b|\bformat_as\b|\bCUCTX_\w+_MSG\b|\bmessage\s*\(")
_INCLUDE = re.compile(r'^\s*#\s*include\b\s*(?:["<]([^">\n]+)[">])?', re.MULTILINE)


def may_format(texts: Sequence[str], files: Sequence[str], folders: Sequence[str]) -> bool:
    """Reads the sources, and the headers that they include from beside them or from `folders`.

    A source that can't be read yet, or an include that is a macro, may do anything.
    """
    queue = [(text, Path()) for text in texts]
    unread, seen = [Path(file).resolve() for file in files], set()
    while queue or unread:
        if not queue:
            if (path := unread.pop()) in seen:
                continue
            seen.add(path)
            try:
                queue.append((path.read_text(errors="replace"), path.parent))
            except OSError:
                return True
        text, beside = queue.pop()
        names = _INCLUDE.findall(text)
        if _FORMATS.search(text) or "" in names:
            return True
        places = (Path(folder, name) for name in names for folder in [str(beside), *folders])
        unread += [place.resolve() for place in places if os.path.isfile(place)]
    return False
