"""The layering rules that import-linter cannot check: those of the Rust core, and imports of the package itself."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
RUST_DIRECTORY = ROOT / "src"
PYTHON_DIRECTORY = ROOT / "python/betahat"


def read_rust_code(path):
    """Without comments and unit tests."""
    return re.sub(r"//.*", "", path.read_text().split("#[cfg(test)]\nmod tests")[0])


def get_module_path(path):
    return tuple(part for part in path.relative_to(RUST_DIRECTORY).with_suffix("").parts if part != "mod")


def expand_paths(code):
    """Each path that starts with `crate` or `super`, with one level of braces expanded."""
    for prefix, names in re.findall(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^}]*)\})?", code):
        for name in re.findall(r"[\w:]+", names) or [""]:
            yield tuple(part for part in f"{prefix}::{name}".split("::") if part not in ("", "self"))


def build_rust_import_graph():
    code = {get_module_path(path): read_rust_code(path) for path in RUST_DIRECTORY.rglob("*.rs")}
    reexports = {
        (*module, name): (*module, child)
        for module, text in code.items()
        for child, names in re.findall(r"pub use (\w+)::([^;]+);", text)
        for name in re.findall(r"\w+", names)
    }
    graph = {module: set() for module in code}
    for module, text in code.items():
        for first, *rest in expand_paths(text):
            path = (*module[:-1], *rest) if first == "super" else tuple(rest)
            target = reexports.get(path[:2]) or (path[:2] if path[:2] in code else path[:1])
            if target in code and target != module:
                graph[module].add(target)
    return graph


def test_rust_files_have_no_import_cycle():
    graph = build_rust_import_graph()
    assert ("numeric", "double_double") in graph["regression", "solve"]
    TopologicalSorter(graph).prepare()  # Raises CycleError.


def test_rust_modules_import_only_from_earlier_layers():
    layers = re.findall(r"mod (\w+);", (RUST_DIRECTORY / "lib.rs").read_text())
    upward_imports = [
        (module, target)
        for module, targets in build_rust_import_graph().items()
        for target in targets
        if layers.index(target[0]) > layers.index(module[0])
    ]
    assert upward_imports == []


def test_python_modules_do_not_import_the_public_names():
    submodules = {path.name.partition(".")[0] for path in PYTHON_DIRECTORY.iterdir()}
    imported_names = {
        alias.name
        for path in PYTHON_DIRECTORY.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module == "betahat"
        for alias in node.names
    }
    assert "_core" in imported_names
    assert imported_names <= submodules
