"""What import-linter cannot hold about the package's layout."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = sorted((ROOT / "nnspec").rglob("*.py"))


def test_no_class_name_is_used_twice():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in SOURCES)
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
