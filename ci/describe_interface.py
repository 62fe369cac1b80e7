"""Lists the public interface of the crates, the Python package and the program, an item a line."""

import argparse
import ast
import html
import importlib
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

PYTHON_MODULES = ("", ".fft", ".samplers", ".signal", ".ray")
# A change of these breaks programs. The other automatic traits come and go with the compiler.
AUTOMATIC_TRAITS = re.compile(r" !?(Send|Sync) for ")


def plain(markup: str) -> str:
    text = html.unescape(re.sub(r"<summary.*?</summary>|<[^>]*>", "", markup.replace("<div", " <")))
    return " ".join(text.replace("ⓘ", "").split()).replace("( ", "(").replace(", )", ")")


def rust(docs: Path) -> Iterator[str]:
    """From rustdoc's pages, since its JSON needs a nightly compiler."""
    for name in re.findall(r'<li><a href="([a-z]+\.\w+\.html)"', (docs / "all.html").read_text()):
        page = (docs / name).read_text().split('id="blanket-implementations"')[0]
        own, _, automatic = page.partition('id="synthetic-implementations"')
        item = name.split(".")[1]
        if f'class="src" href="../src/{docs.name}/' not in own.partition("item-decl")[0]:
            yield f"{item}: re-exported"
            continue
        declaration = plain(re.findall(r'<pre class="rust item-decl">(.*?)</pre>', own, re.S)[0])
        yield f"{item}: {declaration.split(' {')[0]}"
        members = r'<section id="variant\..*?<h3 class="code-header">(.*?)</h3>'
        fields = r'<span id="structfield\.[^>]*>.*?<code>(.*?)</code>'
        for member in re.findall(members, own, re.S) + re.findall(fields, own, re.S):
            yield f"{item}: {plain(member)}"
        of_variants = r'id="variant\.(\w+)\.field\.[^>]*>.*?<code>(.*?)</code>'
        for variant, field in re.findall(of_variants, own, re.S):
            yield f"{item}: {variant}.{plain(field)}"
        own = own.split('id="deref-methods')[0] + own.partition('id="trait-implementations"')[2]
        for header in map(plain, re.findall(r'class="code-header">(.*?)</h[34]>', own, re.S)):
            is_trait = header.startswith("impl") and " for " in header
            if header.startswith("pub ") or (is_trait and "StructuralPartialEq" not in header):
                yield f"{item}: {header}"
        for header in map(plain, re.findall(r'class="code-header">(.*?)</h3>', automatic, re.S)):
            if AUTOMATIC_TRAITS.search(header):
                yield f"{item}: {header}"


def definitions(prefix: str, node: ast.stmt) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef) and not re.match("_[a-z]", node.name):
        returns = ast.unparse(node.returns) if node.returns else "None"
        yield f"{prefix}.{node.name}({ast.unparse(node.args)}) -> {returns}"
    elif isinstance(node, ast.AnnAssign) and not re.match("_[a-z]", ast.unparse(node.target)):
        yield f"{prefix}.{ast.unparse(node)}"
    elif isinstance(node, ast.ClassDef):
        yield f"{prefix}.{node.name}"
        for member in node.body:
            yield from definitions(f"{prefix}.{node.name}", member)


def python(suffix: str) -> Iterator[str]:
    """From the installed sources and stubs, so that Ray need not be present."""
    package = Path(importlib.import_module("framestride").__path__[0])

    def parse(module: str) -> list[ast.stmt]:
        return ast.parse(next(package.glob(f"{module}.py*")).read_text()).body

    body = parse(suffix[1:] or "__init__")
    lists = [node for node in body if ast.unparse(node).startswith("__all__ =")]
    [exported] = [ast.literal_eval(node.value) for node in lists if isinstance(node, ast.Assign)]
    for source in [node for node in body if isinstance(node, ast.ImportFrom) and node.level]:
        names = {alias.name for alias in source.names}
        theirs = parse(source.module) if source.module else []
        body += [node for node in theirs if getattr(node, "name", None) in names]
    yield from (f"framestride{suffix}.{name}" for name in exported)
    for node in body:
        if getattr(node, "name", None) in exported:
            yield from definitions(f"framestride{suffix}", node)


def program(path: str, command: str = "") -> Iterator[str]:
    text = subprocess.check_output([path, *command.split(), "-h"], text=True)
    yield f"framestride {command}".strip()
    for line in re.sub(r"\n {10,}(?!-)", "  ", text).splitlines():
        if match := re.match(r" +([-<\[].*?)(  |$)", line):
            notes = re.findall(r" \[(?:default|possible values): [^]]*]", line)
            yield f"framestride {command} {match[1]}{''.join(notes)}"
        elif not command and (match := re.match(r"  (?!help)([a-z]+)  ", line)):
            yield from program(path, match[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("program")
    parser.add_argument("docs", type=Path)
    parser.add_argument("crates", nargs="+")
    arguments = parser.parse_args()
    listed = {name: set(rust(arguments.docs / name.replace("-", "_"))) for name in arguments.crates}
    listed["python"] = {line for suffix in PYTHON_MODULES for line in python(suffix)}
    listed["command-line"] = set(program(arguments.program))
    for name, lines in listed.items():
        (arguments.folder / f"{name}.txt").write_text("\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main()
