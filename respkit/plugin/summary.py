"""What concerns the whole run: the budget, unused cassettes and the closing summary.

Under xdist, each test's news travels to the controller on its teardown report.
"""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from respkit.plugin.options import DEFAULT_BUDGET, base_url, is_fuzzing

if TYPE_CHECKING:
    from respkit.session.budget import Budget


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._config, option = config, config.option
        self._news: list[tuple[str, dict[str, Any]]] = []
        self._items: tuple[list[pytest.Item], list[pytest.Item]] | None = None
        self._candidates: set[str] | None = None
        self._unused: list[str] = []
        self._partial = self._pruned = False
        self.budget: Budget | None = None
        if option.respkit_drift and not option.respkit_live:
            raise pytest.UsageError("--respkit-drift calls the real server, so it needs --respkit-live too.")
        if (url := base_url(config)) and not url.startswith(("http://", "https://")):
            raise pytest.UsageError(f"The base URL {url!r} needs to start with http:// or https://")
        if is_fuzzing(config) or option.respkit_profile or option.respkit_quirks:
            from respkit.plugin.fuzzing import read_options

            try:
                read_options(config)
            except ValueError as error:
                raise pytest.UsageError(str(error)) from None
        if option.respkit_live or option.respkit_record in ("once", "all"):
            self._open_budget()

    def _open_budget(self) -> None:
        from respkit.session.budget import Budget

        path = getattr(self._config, "workerinput", {}).get("respkit_budget")
        if path is None:
            handle, path = tempfile.mkstemp(prefix="respkit-budget-")
            os.close(handle)
            self._config.add_cleanup(lambda: os.unlink(path))
        limit = self._config.option.respkit_budget
        self.budget = Budget(Path(path), DEFAULT_BUDGET if limit is None else limit)

    def collected(self, ours: list[pytest.Item], items: list[pytest.Item] | None) -> None:
        """`items` is None if some were deselected."""
        self._items, self._partial = (ours, items or []), items is None

    def note(self, item: pytest.Item, notes: list[str]) -> None:
        self._news.append((item.nodeid, {"notes": notes}))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["respkit_budget"] = str(self.budget.path) if self.budget else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._narrow(getattr(node, "workeroutput", {}).get("respkit_unused"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if news := getattr(report, "respkit", None):
            self._news.append((report.nodeid, news))

    def _narrow(self, unused: list[str] | None) -> None:
        """A file is unused only if each process says so."""
        self._partial = self._partial or unused is None
        self._candidates = set(unused or ()) & (set(unused or ()) if self._candidates is None else self._candidates)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        config = self._config
        if self._items:
            from respkit.plugin.unused import find_unused, is_full_run

            whole = is_full_run(config) and not self._partial and exitstatus == 0
            found = list(map(str, find_unused(config, *self._items))) if whole else None
            self._narrow(found)
            getattr(config, "workeroutput", {})["respkit_unused"] = found
        if hasattr(config, "workerinput") or self._partial or exitstatus != 0 or self._candidates is None:
            return
        self._unused = sorted(self._candidates)
        if config.option.respkit_prune:
            self._pruned = True
            for path in self._unused:
                os.unlink(path)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = [*self._files(), *self._warnings(), *self._fuzzing(), *self._drift(), *self._spending()]
        lines += [f"{test}: {note}" for test, news in self._news for note in news.get("notes", ())]
        if lines:
            terminalreporter.write_sep("-", "respkit")
            encoding = sys.stdout.encoding or "utf-8"
            terminalreporter.write_line("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))

    def _files(self) -> Iterator[str]:
        for kind in ("cassette", "snapshot"):
            if count := sum(kind in news.get("wrote", ()) for _, news in self._news):
                yield f"{_count(count, kind)} written"
        if self._unused:
            action = "deleted" if self._pruned else "--respkit-prune deletes them"
            yield f"{_count(len(self._unused), 'file')} that no test uses ({action}):"
            yield from (f"  {os.path.relpath(path)}" for path in self._unused)
        elif self._config.option.respkit_prune and not self._pruned:
            yield "Nothing was pruned: that needs a full run in which no test fails."

    def _warnings(self) -> Iterator[str]:
        by_rule = defaultdict(list)
        for test, news in self._news:
            for rule, text in news.get("warnings", {}).items():
                by_rule[rule].append((test, text))
        for found in by_rule.values():
            yield f"{found[0][1]}\n  In {_tests([test for test, _ in found])}"

    def _fuzzing(self) -> Iterator[str]:
        fuzzed = [(test, news) for test, news in self._news if news.get("examples")]
        bugs = defaultdict(list)
        for test, news in fuzzed:
            for bug in news["bugs"]:
                place = bug["frames"][-1].partition(": ")[0] if bug["frames"] else test
                bugs[f"{'known: ' * bug['known']}{bug['title']} under {next(iter(bug['quirks']))}, at {place}"].append(
                    test
                )
        if is_fuzzing(self._config) and not fuzzed:
            yield "Nothing was fuzzed. That needs the respkit marker, or --respkit-adopt for tests marked vcr."
        if fuzzed:
            examples = sum(news["examples"] for _, news in fuzzed)
            effort = f"{_count(len(fuzzed), 'test')} with {_count(examples, 'example')}"
            yield f"Fuzzed {effort}: {_count(len(bugs), 'distinct bug')}"
        yield from (f"  {bug} ({_count(len(tests), 'test')})" for bug, tests in bugs.items())

    def _drift(self) -> Iterator[str]:
        compared = [(test, news["drift"]) for test, news in self._news if "drift" in news]
        changes = defaultdict(list)
        for test, lines in compared:
            for line in lines:
                changes[line].append(test)
        if compared:
            legend = " (+ only live, - only recorded)" if changes else ""
            yield f"Drift in {_count(len(compared), 'test')}: {_count(len(changes), 'difference')}{legend}"
        yield from (f"  {line}  ({_tests(tests)})" for line, tests in sorted(changes.items()))

    def _spending(self) -> Iterator[str]:
        if not self.budget or not (calls := self.budget.calls()):
            return
        from respkit.client import cost

        try:
            dollars = cost(self.budget.paid())
            price = "unknown (a model is not listed)" if dollars is None else f"${dollars:.4f}"
        except ImportError:
            price = "unknown (it needs the `prices` extra)"
        limit = f" of a budget of {self.budget.limit:,}" if self.budget.limit else ""
        yield f"{_count(len(calls), 'real call')}, {self.budget.spent():,} tokens{limit}, cost {price}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _tests(tests: list[str]) -> str:
    return tests[0] + (f" and {len(tests) - 1} more" if len(tests) > 1 else "")
