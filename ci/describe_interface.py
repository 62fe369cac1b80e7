"""Lists the public interface of the Python package and of the program, one item to a line.

The package's source is parsed and not imported, so PyTorch and Ray need not be installed.
"""

import argparse
import ast
import functools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# The modules that are imported at their first use, and so are not in the package's `__all__`.
LAZY_MODULES = ("decord", "ray", "torchcodec")


def source_file(module: Path) -> Path | None:
    """The source or the stub of a module or a package, whose path is given without a suffix."""
    files = module / "__init__.py", module.with_suffix(".py"), module.with_suffix(".pyi")
    return next(filter(Path.exists, files), None)


@functools.cache
def statements(file: Path) -> list[ast.stmt]:
    return ast.parse(file.read_text()).body


def imported_file(file: Path, node: ast.ImportFrom, *names: str) -> Path | None:
    """The file of the module that a relative import in `file` reads from, or of a submodule."""
    parts = node.module.split(".") if node.module else []
    return source_file(file.parents[node.level - 1].joinpath(*parts, *names))


def exported_names(file: Path) -> Iterator[str]:
    """The names in `__all__`, and those that a `from .module import *` adds to it."""
    for node in statements(file):
        match node:
            case ast.Assign([ast.Name("__all__")], names) | ast.AugAssign(
                ast.Name("__all__"), _, names
            ):
                yield from ast.literal_eval(names)
            case ast.ImportFrom(names=[ast.alias("*")]) if source := imported_file(file, node):
                yield from exported_names(source)


def find(file: Path, name: str) -> tuple[Path, ast.stmt | None] | None:
    """The file and the statement that define a name of `file`. A module has no statement."""
    for node in statements(file):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return file, node
        if isinstance(node, ast.ImportFrom) and node.level:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    if submodule := imported_file(file, node, alias.name):
                        return submodule, None
                    source = imported_file(file, node)
                    return find(source, alias.name) if source else None
                source = imported_file(file, node) if alias.name == "*" else None
                if source and name in exported_names(source):
                    return find(source, name)
    return None


def is_public(name: str) -> bool:
    return not re.match("_[a-z]", name)


def class_members(file: Path, node: ast.ClassDef) -> dict[str, str]:
    """The signature or the type of each member, including those inherited from our own classes."""
    members: dict[str, str] = {}
    for base in reversed(node.bases):
        match find(file, ast.unparse(base).partition("[")[0]):
            case source, ast.ClassDef() as definition:
                members |= class_members(source, definition)
    for member in node.body:
        if isinstance(member, ast.FunctionDef):
            members[member.name] = signature(member)
        elif isinstance(member, ast.AnnAssign):
            name = ast.unparse(member.target)
            members[name] = ast.unparse(member).removeprefix(name)
        elif isinstance(member, ast.Assign):
            members |= dict.fromkeys(map(ast.unparse, member.targets), "")
    return members


def signature(node: ast.FunctionDef) -> str:
    return f"({ast.unparse(node.args)}) -> {ast.unparse(node.returns) if node.returns else None}"


def module_items(prefix: str, file: Path) -> Iterator[str]:
    for name in exported_names(file):
        path = f"{prefix}.{name}"
        match find(file, name):
            case _, ast.FunctionDef() as function:
                yield path + signature(function)
            case source, ast.ClassDef() as definition:
                yield path
                members = class_members(source, definition).items()
                yield from (
                    f"{path}.{member}{rest}" for member, rest in members if is_public(member)
                )
            case submodule, None:
                yield path
                yield from module_items(path, submodule)
            case _:
                yield path


def package_items(package: Path) -> Iterator[str]:
    for module in ("", *LAZY_MODULES):
        file = source_file(package / module)
        assert file is not None, f"there is no module {module!r}"
        yield from module_items(f"framestride.{module}".rstrip("."), file)


def program_items(path: str, command: str = "") -> Iterator[str]:
    """The subcommands and their arguments, from the program's own help."""
    text = subprocess.check_output([path, *command.split(), "-h"], text=True)
    yield f"framestride {command}".strip()
    for line in re.sub(r"\n {10,}(?!-)", "  ", text).splitlines():
        if match := re.match(r" +([-<\[].*?)(  |$)", line):
            notes = re.findall(r" \[(?:default|possible values): [^]]*]", line)
            yield f"framestride {command} {match[1]}{''.join(notes)}"
        elif not command and (match := re.match(r"  (?!help)([a-z]+)  ", line)):
            yield from program_items(path, match[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the lists are written")
    parser.add_argument("program", help="the built `framestride` program")
    parser.add_argument("package", type=Path, help="the Python package's folder in the checkout")
    arguments = parser.parse_args()
    lists = {
        "python": package_items(arguments.package),
        "command-line": program_items(arguments.program),
    }
    for name, lines in lists.items():
        (arguments.folder / f"{name}.txt").write_text("\n".join(sorted(set(lines))) + "\n")


if __name__ == "__main__":
    main()
