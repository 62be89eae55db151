#!/usr/bin/env python3
"""Fails if the source files of a crate import each other in a circle.

A name counts as coming from the file that defines it, whichever module re-exports it. Tests at the
end of a file do not count. Nor does the crate `core`, in which a scheme's name leads to its row, and
the rows are written in those names.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXEMPT = {"core"}
IMPORT = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)

Route = tuple[str, ...]


def routes(tree: str) -> Iterator[Route]:
    """The paths of a `use`, with its braces multiplied out."""
    head, brace, rest = tree.strip().partition("{")
    start = tuple(filter(None, re.split(r"::", head.split(" as ")[0].strip())))
    if not brace:
        yield start
        return
    depth, item = 0, ""
    for letter in rest.rstrip()[:-1] + ",":
        depth += (letter == "{") - (letter == "}")
        if letter != "," or depth:
            item += letter
        elif item.strip():
            yield from (start + tuple(it for it in end if it != "self") for end in routes(item))
            item = ""


class Crate:
    def __init__(self, folder: Path) -> None:
        self.files: dict[Route, Path] = {}
        self.texts: dict[Route, str] = {}
        for file in sorted(folder.rglob("*.rs")):
            parts = file.relative_to(folder).with_suffix("").parts
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            text = re.split(r"^#\[cfg\(test\)\]\nmod \w+ \{", file.read_text(), flags=re.MULTILINE)[
                0
            ]
            self.files[module], self.texts[module] = file, re.sub(r"//.*", "", text)

    def source(self, module: Route, route: Route) -> Route | None:
        """The module that defines what `route` names in `module`, if it is in this crate."""
        if route[0] not in ("crate", "super", "self") and (*module, route[0]) not in self.files:
            return None
        for step in route:
            if step == "crate":
                module = ()
            elif step == "super":
                module = module[:-1]
            elif (*module, step) in self.files:
                module = (*module, step)
            elif step != "self":
                trees = (tree for _, tree in IMPORT.findall(self.texts[module]))
                found = (it for tree in trees for it in routes(tree) if it[-1] == step)
                return next((self.source(module, it) for it in found), module)
        return module

    def imports(self, module: Route) -> set[Route]:
        text = self.texts[module]
        used = [it for public, tree in IMPORT.findall(text) if not public for it in routes(tree)]
        named = {it[-1]: it for it in used}
        for path in re.findall(r"(?<![\w:])\w+(?:::\w+)+", IMPORT.sub("", text)):
            first, *rest = path.split("::")
            used.append((*named.get(first, (first,)), *rest))
        # Importing a module uses nothing yet. The paths that go through it do.
        found = ((self.source(module, it), it) for it in used)
        return {to for to, it in found if to is not None and to[-1:] != it[-1:] and to != module}


def main() -> int:
    status = 0
    for folder in [*sorted(ROOT.glob("crates/*/src")), ROOT / "python/src"]:
        crate = Crate(folder)
        graph = {module: crate.imports(module) for module in crate.files}
        while folder.parent.name not in EXEMPT:
            try:
                graphlib.TopologicalSorter(graph).prepare()
                break
            except graphlib.CycleError as error:
                circle = error.args[1][::-1]
                names = (str(crate.files[it].relative_to(folder)) for it in circle)
                print(f"{folder.relative_to(ROOT)}: {' -> '.join(names)}")
                graph[circle[0]].remove(circle[1])
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
