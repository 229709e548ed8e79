"""What concerns the whole run: the budget, unused cassettes and the closing summary."""

import os
import sys
from pathlib import Path
from typing import Any

import msgspec
import pytest

from respkit.cassette import CassetteError
from respkit.plugin import board, grouping, reports
from respkit.plugin.options import base_url, is_adopting, is_fuzzing
from respkit.plugin.shared import WORKER_KEY, Shared
from respkit.plugin.unused import find_unused, is_full_run
from respkit.protocol.values import encodable
from respkit.report import RunResult, Spending, Unused, annotations, terminal, writing
from respkit.sources.budget import Budget


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        if config.option.respkit_drift and not config.option.respkit_live:
            raise pytest.UsageError("--respkit-drift calls the real server, so it needs --respkit-live too.")
        if (url := base_url(config)) and not url.startswith(("http://", "https://")):
            raise pytest.UsageError(f"The base URL {url!r} needs to start with http:// or https://")
        try:
            for path in config.option.respkit_report or ():
                writing.check_path(Path(path))
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        self._config = config
        self.shared = Shared(config)
        self.run = RunResult(
            fuzzing=is_fuzzing(config),
            pruning=config.option.respkit_prune,
            adopting=is_adopting(config),
            migrating=config.option.respkit_migrate,
        )
        self.all_items: list[pytest.Item] | None = None
        """None unless this process collected tests, and none was deselected."""
        self._from_workers: list[Unused | None] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[WORKER_KEY] = self.shared.folder

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if self.shared.folder:
            board.note_gone(self.shared.folder, node.workerinput["workerid"])
        text = getattr(node, "workeroutput", {}).get("respkit_unused", "null")
        self._from_workers.append(msgspec.json.Decoder(Unused | None).decode(text))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.run.tests += reports.attached(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._find_unused(exitstatus)
        if not hasattr(self._config, "workerinput"):
            self._conclude()

    def _conclude(self) -> None:
        config, run = self._config, self.run
        if self.shared.budget:
            run.spending = _spending(self.shared.budget)
        run.approve_command = grouping.command_for("--snapshot-update", run, [each.test for each in run.changed])
        grouping.shorten_failures(config, run)
        for path in config.option.respkit_report or ():
            try:
                writing.write(run, config.invocation_params.dir / path)
                run.reports.append(f"The report is in {path}")
            except CassetteError as error:
                run.reports.append(f"The report is not written: {error}")

    def _find_unused(self, exitstatus: int) -> None:
        config = self._config
        if exitstatus != 0 or not is_full_run(config):
            return
        found = self._from_workers or [None if self.all_items is None else find_unused(config, self.all_items)]
        if hasattr(config, "workeroutput"):
            config.workeroutput["respkit_unused"] = msgspec.json.encode(found[0]).decode()
            return
        # A file is unused only if each process says so.
        unused = found[0]
        for each in found:
            unused = unused & each if unused and each else None
        self.run.unused = unused
        if unused and self.run.pruning:
            for path in unused.gone:
                os.unlink(path)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = terminal.summary(self.run)
        if os.environ.get("GITHUB_ACTIONS") == "true":
            lines += annotations.of_run(self.run)
        if lines:
            terminalreporter.write_sep("-", "respkit")
            terminalreporter.write_line(encodable("\n".join(lines), sys.stdout))


def _spending(budget: Budget) -> Spending | None:
    calls = budget.calls()
    if not calls:
        return None
    from respkit.client import cost

    try:
        dollars = cost(budget.paid())
        price = "unknown (a model is not listed)" if dollars is None else f"${dollars:.4f}"
    except ImportError:
        price = "unknown (it needs the `prices` extra)"
    return Spending(len(calls), budget.spent(), budget.limit, price)
