"""The search: a fixed sweep of single quirks, then each pair, then what Hypothesis draws. What fails is shrunk."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import islice, zip_longest
from pathlib import Path

from hypothesis.database import ExampleDatabase

from respkit.cassette import Cassette
from respkit.cassette.files import portable_name
from respkit.catalogue import Catalogue
from respkit.fuzz import drawing
from respkit.fuzz.bench import Bench
from respkit.fuzz.results import Bug, FuzzResult, Sighting
from respkit.fuzz.timeline import streams_of
from respkit.fuzz.verdicts import Undecided, Wrong
from respkit.fuzz.verdicts.conduct import HANGS
from respkit.quirks import Effect, Quirk
from respkit.quirks.plan import Plan, Use, write_plan

DEFAULT_EXAMPLES = 50
NONE_APPLIES = "none of the chosen quirks applies to it"
_FLAKY = Undecided("a finding did not come again when its case was run once more", "Look for a race in the test.")


class _Enough(Exception):
    """Ends the search."""


@dataclass(frozen=True)
class Options:
    catalogue: Catalogue
    quirks: list[Quirk]
    examples: int = DEFAULT_EXAMPLES
    seconds: float | None = None
    seed: int = 0
    case: Plan = ()
    save: Path | None = None
    database: ExampleDatabase | None = None
    jobs: int = 1
    """More than one needs an executor that can run plans side by side."""


class Result(Enum):
    right = "right"
    wrong = "wrong"
    undecided = "undecided"
    elsewhere = "undecided, but another test may well decide it"
    not_played = "not played"


@dataclass(frozen=True)
class Task:
    """A pack of variations, some plans to draw, or else those that were remembered."""

    pack: Plan = ()
    draws: int = 0
    seed: int = 0


def combining_tasks(sound: list[Use], options: Options) -> list[Task]:
    """`sound` are the uses that pass alone. Combining one that fails would only find it again."""
    if not options.examples:
        return []
    variations = [use for use in sound if not use.is_fault and not use.quirk.alone]
    numbers = sorted({use.number for use in variations})
    by_response = [drawing.packs([use for use in variations if use.number == number]) for number in numbers]
    packed = islice(zip_longest(*by_response, fillvalue=()), options.examples)
    packs = [Task(pack=tuple(use for pack in each for use in pack)) for each in packed]
    left = options.examples - len(packs)
    # In two halves, so that two workers can share them.
    draws = [Task(draws=(left + half) // 2, seed=2 * options.seed + half) for half in (1, 0) if left + half > 1]
    return [*draws, Task(), *packs]


def _is_new(verdict: Wrong | Undecided | None, found: Collection[tuple[str, str]]) -> bool:
    return isinstance(verdict, Wrong) and (verdict.title, verdict.cause) not in found


@dataclass
class Search:
    name: str
    bench: Bench
    options: Options
    command: Callable[[str], str]
    """How the user runs one case."""
    known: Collection[str] = ()
    on_bug: Callable[[Bug], None] = lambda bug: None
    on_example: Callable[[FuzzResult], None] = lambda result: None
    keeps_streams: bool = False
    confirmed: Collection[tuple[str, str]] = ()
    """The titles and causes of bugs that have come twice in another test."""
    result: FuzzResult = field(default_factory=FuzzResult)
    _verdicts: dict[Plan, Wrong | Undecided | None] = field(default_factory=dict)
    _ahead: dict[Plan, Future[Wrong | Undecided | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._ends_at = time.monotonic() + (self.options.seconds or float("inf"))

    def run(self) -> FuzzResult:
        """All of the search, for a test or a program by itself."""
        with self.searching():
            if self.options.case:
                self._try_case(self.options.case)
            else:
                self._explore()
            if self._verdicts:
                self._stop_if_state_was_left(self.result.last_case)
        return self.result

    @contextmanager
    def searching(self) -> Iterator[None]:
        """It ends early if the time runs out, or if an example has left state behind."""
        with suppress(_Enough):
            yield
        self.result.tried = sorted({use.quirk.name for plan in self._verdicts for use in plan})

    def try_alone(self, use: Use) -> Result:
        if not self.bench.can_play(use):
            self.result.not_played = sorted({*self.result.not_played, use.quirk.name})
            return Result.not_played
        verdict = self._try((use,))
        if verdict is None:
            return Result.right
        if isinstance(verdict, Wrong):
            return Result.wrong
        return Result.elsewhere if verdict.depends_on_test else Result.undecided

    def combine(self, task: Task, sound: list[Use], found_alone: Collection[tuple[str, str]]) -> None:
        """No task depends on another, so it does not matter which process does which."""
        found = set(found_alone)
        playable = [use for use in sound if self.bench.can_play(use) and not use.quirk.alone]
        if task.draws:
            self._draw(list(dict.fromkeys(use._replace(form=0) for use in playable)), task, found)
        elif not task.pack:
            self._try_remembered()
        elif (plan := tuple(use for use in task.pack if use in playable)) and _is_new(self._verdict(plan), found):
            self._try(self._shrunk(plan, found), remember=True)

    def _try_case(self, plan: Plan) -> None:
        originals = self.bench.course.originals
        if all(use.number in originals for use in plan) and originals[plan[0].number].alter(plan[:1]).uses:
            self._try(plan)
        else:
            self.result.skipped = f"the case {write_plan(plan)} does not apply to it"

    def _explore(self) -> None:
        course = self.bench.course
        uses = course.uses(self.options.quirks)
        if not any(map(self.bench.can_play, uses)):
            self.result.skipped = NONE_APPLIES
        with self._running_ahead([(use,) for use in uses if self.bench.can_play(use)]):
            troubled = {use.quirk.name for use in uses if self.try_alone(use) is not Result.right}
        sound = [use for use in uses if use.quirk.name not in troubled.union(self.known)]
        found_alone = [(bug.title, bug.cause) for bug in self.result.bugs]
        tasks = combining_tasks(sound, self.options)
        with self._running_ahead([task.pack for task in tasks if task.pack]):
            for task in tasks:
                self.combine(task, sound, found_alone)

    @contextmanager
    def _running_ahead(self, plans: list[Plan]) -> Iterator[None]:
        """Their verdicts are still taken in order, so the result does not depend on `jobs`."""
        pool = ThreadPoolExecutor(self.options.jobs)
        if self.options.jobs > 1:
            self._ahead = {plan: pool.submit(self.bench.verdict, plan) for plan in plans}
        try:
            yield
        finally:
            self._ahead = {}
            pool.shutdown(cancel_futures=True)

    def _shrunk(self, plan: Plan, found: Collection[tuple[str, str]]) -> Plan:
        """Without the uses that the bug does not need, and with the rest in their plainest form."""
        for use in plan:
            without = tuple(each for each in plan if each != use)
            plainer = tuple(each._replace(form=each.quirk.forms[0]) if each == use else each for each in plan)
            plan = next((each for each in (without, plainer) if each and _is_new(self._verdict(each), found)), plan)
        return plan

    def _draw(self, uses: list[Use], task: Task, found: set[tuple[str, str]]) -> None:
        if not uses:
            return
        tried: set[Plan] = set()
        blamed: set[Quirk] = set()
        # Some plans come twice, and some have no one verdict.
        for plan in drawing.drawn(uses, task.seed, tries=10 * task.draws):
            if not self._has_one_verdict(plan) or any(use.quirk in blamed for use in plan):
                continue
            tried.add(plan)
            if _is_new(self._verdict(plan), found):
                least = self._shrunk(plan, found)
                blamed.add(least[-1].quirk)
                if isinstance(verdict := self._try(least, remember=True), Wrong):
                    found.add((verdict.title, verdict.cause))
            if len(tried) == task.draws:
                return

    def _has_one_verdict(self, plan: Plan) -> bool:
        """Faults may strike several turns, if all but the last are failures that a client can recover from."""
        faults = sorted((use for use in plan if use.is_fault), key=lambda use: use.number)
        return all(use.quirk.effect is Effect.failure for use in faults[:-1])

    def _try_remembered(self) -> None:
        """What an earlier run found by combining comes first, whatever today's seed."""
        database, key = self.options.database, f"respkit {self.name}".encode()
        if database is None:
            return
        for case in sorted(database.fetch(key)):
            with suppress(ValueError):
                plan = self.options.catalogue.plan(case.decode())
                if not self._is_chosen(plan) or isinstance(self._try(plan), Wrong):
                    continue
            database.delete(key, case)

    def _is_chosen(self, plan: Plan) -> bool:
        return all(use.quirk in self.options.quirks and use.number in self.bench.course.originals for use in plan)

    def _verdict(self, plan: Plan) -> Wrong | Undecided | None:
        if plan not in self._verdicts:
            if time.monotonic() > self._ends_at:
                self.result.out_of_time = True
                raise _Enough
            ahead = self._ahead.get(plan)
            self._verdicts[plan] = verdict = ahead.result() if ahead else self.bench.verdict(plan)
            self.result.examples += 1
            if isinstance(verdict, Undecided):
                self._leave_open(plan, verdict)
            self.on_example(self.result)
            if verdict is None and not ahead and self.bench.met_no_quirk:
                self._stop_if_state_was_left(self.result.last_case or write_plan(plan))
            self.result.last_case = write_plan(plan)
        return self._verdicts[plan]

    def _try(self, plan: Plan, *, remember: bool = False) -> Wrong | Undecided | None:
        verdict = self._verdict(plan)
        if isinstance(verdict, Wrong) and not self._report(plan, verdict):
            return _FLAKY
        if isinstance(verdict, Wrong) and remember and self.options.database:
            self.options.database.save(f"respkit {self.name}".encode(), write_plan(plan).encode())
        return verdict

    def _leave_open(self, plan: Plan, undecided: Undecided) -> None:
        self.result.leave_open(undecided, [write_plan(plan)])

    def _report(self, plan: Plan, wrong: Wrong) -> bool:
        case, known = write_plan(plan), any(use.quirk.name in self.known for use in plan)
        if bug := next((each for each in self.result.bugs if each.key == (wrong.title, wrong.cause, known)), None):
            bug.quirks.setdefault(plan[-1].quirk.name, Sighting(case, self._scrubbed(wrong.did)))
            return True
        if not self._is_certain(plan, wrong):
            return False
        bug = Bug.of(plan, replace(wrong, did=self._scrubbed(wrong.did)), self.command(case), known)
        bug.frames = list(map(self._scrubbed, bug.frames))
        if self.keeps_streams:
            session = self.bench.last_session
            bug.streams = streams_of(session.trace, self.bench.course, session.scrubber())
        if self.options.save:
            bug.saved = str(self._save(self.options.save / f"{portable_name(f'{self.name}.{case}')}.json"))
        self.result.bugs.append(bug)
        self.on_bug(bug)
        return True

    def _is_certain(self, plan: Plan, wrong: Wrong) -> bool:
        # A test that is only slow may meet its deadline at the line where another hangs.
        if (wrong.title, wrong.cause) in self.confirmed and wrong.title != HANGS:
            return True
        self._stop_if_state_was_left(write_plan(plan))
        again = self.bench.verdict(plan, confirming=True)
        if not isinstance(again, Wrong):
            self._leave_open(plan, again or _FLAKY)
        return isinstance(again, Wrong)

    def _stop_if_state_was_left(self, case: str) -> None:
        if not self.bench.passes_untouched():
            self.result.note_left_state(case)
            raise _Enough

    def _scrubbed(self, text: str) -> str:
        return self.bench.last_session.scrubber().report(text)

    def _save(self, path: Path) -> Path:
        session = self.bench.last_session
        played = [step.exchange for step in session.trace if not step.missed]
        Cassette(played, scripted=True).scrubbed(session.scrubber()).save(path)
        return path
