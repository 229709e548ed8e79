"""Fuzzes one test, with fresh fixtures for each example."""

import inspect
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from respkit.fuzz.outcome import Outcome, classify
from respkit.fuzz.plan import read_plan
from respkit.fuzz.quirk import find, select
from respkit.fuzz.search import DEFAULT_EXAMPLES, Options, Result, Search
from respkit.fuzz.session import FuzzSession
from respkit.fuzz.verdict import Policy
from respkit.fuzz.watch import codes_of, watching
from respkit.plugin.marks import Marks, command
from respkit.plugin.options import is_adopted
from respkit.plugin.running import Attempt
from respkit.session import Session

_PROGRESS_EVERY = 5


def read_options(config: pytest.Config) -> Options:
    option = config.option
    names = option.respkit_quirks.split(",") if option.respkit_quirks else ()
    return Options(
        select(option.respkit_profile or config.getini("respkit_profile"), names),
        DEFAULT_EXAMPLES if option.respkit_examples is None else option.respkit_examples,
        option.respkit_time,
        option.respkit_seed or 0,
        read_plan(option.respkit_case) if option.respkit_case else (),
        Path(option.respkit_save) if option.respkit_save else None,
    )


def fuzz(item: pytest.Item, attempts: dict[pytest.Item, Attempt]) -> Attempt:
    """Returns the state for the run that pytest reports."""
    try:
        marks = Marks(item)
        if marks.generated or marks.values.get("fuzz") is False or not isinstance(item, pytest.Function):
            return Attempt(news={"notes": ["not fuzzed: it is a Hypothesis test"] * marks.generated})
        result = _Trials(item, marks, attempts).search()
    except ValueError as error:
        return Attempt(problem=f"respkit: {error}")
    except Exception:
        return Attempt(problem=f"This is a fault in respkit, not in your code.\n{traceback.format_exc()}")
    bugs = [bug for bug in result.bugs if not bug.known]
    found = {name for bug in result.bugs for name in bug.quirks}
    notes = [f"not fuzzed: {result.skipped}"] if result.skipped else []
    notes += [f"the time ran out after {result.examples} examples"] if result.out_of_time else []
    own = set(marks.values["known"]) - set(item.config.getini("respkit_known"))
    notes += [f"{name} is marked as known, but no longer fails" for name in sorted(own & set(result.tried) - found)]
    heading = f"Fuzzing found {len(bugs)} bug{'s' * (len(bugs) != 1)} in {result.examples} examples."
    return Attempt(
        problem="\n\n".join([heading, *map(str, bugs)]) if bugs else "",
        passed_before=result.unrepeatable,
        news={
            "examples": result.examples,
            "bugs": [asdict(bug) for bug in result.bugs],
            "notes": notes,
            "tried": result.tried,
        },
    )


class _Trials:
    def __init__(self, item: pytest.Function, marks: Marks, attempts: dict[pytest.Item, Attempt]) -> None:
        self.item, self.marks, self.attempts = item, marks, attempts
        self.code = getattr(inspect.unwrap(item.function), "__code__", None)
        self.watched = codes_of(marks.values["watch"])
        # Over a socket we see neither the client's timeout nor its exceptions.
        self.remote = "respkit_server" in item.fixturenames
        self.shown = time.monotonic()

    def search(self) -> Result:
        item, values = self.item, self.marks.values
        options = read_options(item.config)
        if self.remote:
            options = options.without_stalls()
        known, must_pass = ([find(name).name for name in values[key]] for key in ("known", "must_pass"))
        # A test that expects an exception passes whichever one the client raises.
        expects = bool(self.code and {"raises", "assertRaises", "assertRaisesRegex"} & set(self.code.co_names))
        policy = Policy(
            bool(values.get("returns_errors")) or expects,
            tuple(must_pass),
            tuple(c.co_name for c in self.watched),
        )
        if item.config.option.respkit_record == "all" or (
            item.config.option.respkit_record == "once" and not self.marks.cassette.exists()
        ):
            return Result(skipped="it is being recorded")
        # The first run is an ordinary one. It finds the cassette, and loads it for all the others.
        first = self._attempt(Attempt(trial=True))
        if first.session is None or first.error:
            skipped = isinstance(first.error, pytest.skip.Exception) or first.session is None
            return Result(skipped="" if skipped else "it fails as recorded")
        flags = ["--respkit-adopt"] if is_adopted(item) else []

        def run_case(case: str) -> str:
            return command(item, *flags, f"--respkit-case={case}")

        search = Search(
            item.nodeid,
            self._opener(first.session),
            self._run,
            run_case,
            options,
            policy,
            known,
            self._progress,
        )
        result = search()
        if result.unrepeatable:
            result.skipped = "it passes once, but not when it is run again in the same process"
        return result

    def _opener(self, first: Session) -> Callable[[], FuzzSession]:
        def open_session() -> FuzzSession:
            settings = replace(first.settings, record="none", delivery="events")
            return FuzzSession(first.path, settings, snapshot=self.marks.snapshot, cassette=first.recorded)

        return open_session

    def _run(self, session: FuzzSession) -> Outcome:
        with watching(self.watched, session.tool_runs):
            attempt = self._attempt(Attempt(session=session, trial=True))
        outcome = classify(attempt.error, self.code, session.senders)
        return replace(outcome, kind="raised") if self.remote and outcome.kind == "rejected" else outcome

    def _attempt(self, attempt: Attempt) -> Attempt:
        self.attempts[self.item] = attempt
        parent: Any = self.item.parent
        # With the parent as the next item, fixtures of wider scope stay up.
        runtestprotocol(self.item, log=False, nextitem=parent)
        self.item._report_sections.clear()
        if vars(self.item).pop("_instance", None) is not None:
            # A method gets a fresh instance too.
            self.item._obj = None
        return attempt

    def _progress(self, result: Result) -> None:
        if time.monotonic() - self.shown > _PROGRESS_EVERY:
            self.shown = time.monotonic()
            print(
                f"\n{self.item.nodeid}: {result.examples} examples so far",
                end=" ",
                file=sys.__stderr__,
                flush=True,
            )
