"""Fails an image's build if anything that its code may import at run time is missing.

It imports every module of the given packages, then runs each of their import statements, wherever it stands.
So an import inside a function fails here, and not in a pod whose weights have just loaded.
"""

import argparse
import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path


def modules_of(package: str) -> Iterator[tuple[str, Path]]:
    root = Path(importlib.import_module(package).__path__[0])
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root.parent).with_suffix("").parts
        yield ".".join(part for part in parts if part != "__init__"), path


def imports_in(node: ast.AST, package: str) -> Iterator[tuple[str, str | None]]:
    """Each module that the code imports, with the name that it takes from it."""
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=children):
            for child in children:
                yield from imports_in(child, package)
        case ast.Import(names=names):
            yield from ((alias.name, None) for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            absolute = importlib.util.resolve_name("." * level + (module or ""), package)
            yield from ((absolute, alias.name) for alias in names)
        case ast.Call(
            func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(module)), *_],
        ):
            yield importlib.util.resolve_name(module, package), None
        case _:
            for part in ast.iter_child_nodes(node):
                yield from imports_in(part, package)


def load(module: str, name: str | None) -> None:
    imported = importlib.import_module(module)
    if name not in (None, "*") and not hasattr(imported, str(name)):
        importlib.import_module(f"{module}.{name}")


def failures(packages: Sequence[str], without: Sequence[str]) -> Iterator[str]:
    def left_out(name: str) -> bool:
        return any(f"{name}.".startswith(f"{prefix}.") for prefix in without)

    for top in packages:
        for owner, path in modules_of(top):
            if left_out(owner):
                continue
            package = owner if path.stem == "__init__" else owner.rpartition(".")[0]
            itself = [] if path.stem == "__main__" else [(owner, None)]
            for module, name in [*itself, *imports_in(ast.parse(path.read_text()), package)]:
                target = f"{module}.{name}" if name else module
                if left_out(target):
                    continue
                try:
                    load(module, name)
                except Exception as error:
                    yield f"{owner} cannot import {target}: {error!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--without", nargs="+", default=[], help="modules that this image never reaches")
    args = parser.parse_args()
    found = list(failures(args.packages, args.without))
    print("\n".join(found) or f"Every import of {', '.join(args.packages)} works.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
