"""Disables each branch of the verdicts, routing and approval in turn, and names those that no table test misses."""

import ast
import importlib.machinery
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TABLES = {
    "tests/fuzz/test_verdicts.py": sorted(ROOT.glob("respkit/fuzz/verdicts/*.py")),
    "tests/sources/test_routing.py": [ROOT / f"respkit/sources/{name}.py" for name in ("routing", "likeness")],
    "tests/approval": [ROOT / f"respkit/approval/{name}.py" for name in ("order", "comparing", "outages")],
}


def branches(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.IfExp)]


def survives(file, position, taken, tests):
    """In a fork, so that the module is imported afresh."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    tree = ast.parse(file.read_text())
    branch = branches(tree)[position]
    # The condition is still evaluated, since it may bind a name.
    branch.test = ast.BoolOp(ast.Or() if taken else ast.And(), [branch.test, ast.Constant(taken)])
    code = compile(ast.fix_missing_locations(tree), str(file), "exec")
    loader = importlib.machinery.SourceFileLoader
    get_code = loader.get_code
    loader.get_code = lambda self, name: code if self.path == str(file) else get_code(self, name)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os._exit(pytest.main([tests, "-x", "--tb=no", "--noconftest", "-pno:cacheprovider", "-Wignore"]))


def main():
    total = survivors = 0
    for tests, files in TABLES.items():
        for file in files:
            for position, branch in enumerate(branches(ast.parse(file.read_text()))):
                # A branch is disabled by never taking it. An `else` is, by always taking the `if`.
                for taken in (False, True) if branch.orelse else (False,):
                    total += 1
                    if survives(file, position, taken, tests):
                        survivors += 1
                        print(f"{file.relative_to(ROOT)}:{branch.test.lineno}: always {taken}", flush=True)
    print(f"{total - survivors} of {total} disabled branches fail a test")
    return bool(survivors)


if __name__ == "__main__":
    os.chdir(ROOT)
    sys.exit(main())
