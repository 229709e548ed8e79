"""The search: a fixed sweep of single quirks, then combinations that Hypothesis draws and shrinks."""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from respkit.cassette import Cassette
from respkit.cassette.files import portable_name
from respkit.checks import Finding
from respkit.fuzz.outcome import Outcome
from respkit.fuzz.plan import Original, Plan, Use, compatible, write_plan
from respkit.fuzz.quirk import Quirk
from respkit.fuzz.report import Bug
from respkit.fuzz.session import FuzzSession
from respkit.fuzz.verdict import Judge, Policy, Run, Verdict
from respkit.session.steps import Playback

DEFAULT_EXAMPLES = 50


@dataclass(frozen=True)
class Options:
    quirks: list[Quirk]
    examples: int = DEFAULT_EXAMPLES
    seconds: float | None = None
    seed: int = 0
    case: Plan = ()
    save: Path | None = None

    def without_stalls(self) -> "Options":
        return replace(self, quirks=[quirk for quirk in self.quirks if not quirk.stalls])


@dataclass
class Result:
    examples: int = 0
    bugs: list[Bug] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    skipped: str = ""
    """Why nothing was fuzzed."""
    unrepeatable: bool = False
    out_of_time: bool = False


class _Spent(BaseException):
    """Hypothesis would take an ordinary exception for a failing example."""


def plans(uses: list[Use], least: int = 0) -> st.SearchStrategy[Plan]:
    """Short lists of self-contained uses, so that shrinking drops one at a time."""

    def varied(use: Use, n: int) -> Use:
        return use._replace(n=n) if len(use.quirk.sweep) > 1 else use

    if not uses:
        return st.just(())
    each = st.builds(varied, st.sampled_from(uses), st.integers(0, 99))
    return st.lists(each, min_size=least, max_size=5).map(compatible)


@dataclass
class Search:
    """`open` makes a fresh session, `run` runs the client against it, and `command` says how to run one case."""

    name: str
    open: Callable[[], FuzzSession]
    run: Callable[[FuzzSession], Outcome]
    command: Callable[[str], str]
    options: Options
    policy: Policy = field(default_factory=Policy)
    known: Iterable[str] = ()
    progress: Callable[[Result], None] = lambda result: None

    def __call__(self) -> Result:
        self._result = Result()
        self._deadline = time.monotonic() + (self.options.seconds or float("inf"))
        self._originals: dict[int, Original] = {}
        self._usual: list[Finding] = []
        self._verdicts: dict[Plan, Verdict | None] = {}
        self._bugs: dict[tuple[str, str], Bug] = {}
        if not self._prepare():
            return self._result
        if self.options.case:
            self._try_case(self.options.case)
        else:
            self._combine(self._sweep())
        self._result.bugs = list(self._bugs.values())
        return self._result

    def _play(self, plan: Plan) -> Run:
        session = self.open().follow(plan, self._originals, self._usual)
        return Run(session, self.run(session))

    def _prepare(self) -> bool:
        baselines: list[Run] = []
        for reason in ("it fails as recorded", "it passes once, but not when it is run again"):
            baselines.append(run := self._play(()))
            if run.outcome.kind != "passed":
                self._result.skipped, self._result.unrepeatable = f"{reason} ({run.outcome.text})", True
                return False
        self._judge = Judge(baselines, self.policy)
        self._usual += baselines[0].session.findings
        finished = set()
        for step in baselines[0].session.steps:
            # A last poll is fuzzed. Retrieving what the client has had already is not: the two must agree.
            if isinstance(step, Playback) and Original.can_alter(step.exchange):
                if step.sent.creates or step.exchange.turn.id not in finished:
                    self._originals.setdefault(baselines[0].session.place_of(step), Original(step.exchange))
                finished.add(step.exchange.turn.id)
        if not self._originals:
            self._result.skipped = "respkit plays it no response that succeeds"
        return bool(self._originals)

    def _places(self) -> list[int]:
        """One response of each shape, and the last: a long conversation repeats itself."""
        shapes: dict[object, int] = {}
        for place, original in sorted(self._originals.items()):
            items = original.exchange.turn.items
            shapes.setdefault((original.stream, *((str(i.get("type")), str(i.get("name"))) for i in items)), place)
        return sorted({*shapes.values(), max(self._originals)})

    def _try_case(self, plan: Plan) -> None:
        if not all(use.place in self._originals and self._originals[use.place].alter([use]).uses for use in plan[:1]):
            self._result.skipped = f"the case {write_plan(plan)} does not apply to it"
        elif verdict := self._verdict(plan):
            self._report(plan, verdict)

    def _sweep(self) -> list[Use]:
        """Returns what passed, since combining a quirk that fails alone would only find it again."""
        uses = [
            use for place in self._places() for use in self._originals[place].applicable(self.options.quirks, place)
        ]
        failed = set(self.known)
        for use in uses:
            if verdict := self._verdict((use,)):
                self._report((use,), verdict)
                failed.add(use.name)
        if not uses:
            self._result.skipped = "none of the chosen quirks applies to it"
        self._result.tried = sorted({plan[0].name for plan in self._verdicts})
        return list(dict.fromkeys(use._replace(n=0) for use in uses if use.name not in failed))

    def _combine(self, uses: list[Use]) -> None:
        goal = self._result.examples + self.options.examples
        while uses and (plan := self._find(uses, goal)):
            if verdict := self._verdicts[plan]:
                self._report(plan, verdict)
            uses = [use for use in uses if use.name != plan[-1].name]

    def _find(self, uses: list[Use], goal: int) -> Plan:
        """A shrunk plan that shows a new bug, or the empty one."""
        shrinking = False

        def is_new(plan: Plan) -> bool:
            nonlocal shrinking
            if not shrinking and (self._result.examples >= goal or self._result.out_of_time):
                raise _Spent
            verdict = self._verdict(plan) if plan else None
            found = verdict is not None and (verdict.title, verdict.cause) not in self._bugs
            shrinking = shrinking or found
            return found

        # Hypothesis draws some plans twice, and those do not count towards the goal.
        # Each setting is given, so that none comes from the user's profile or from `CI`.
        settings = hypothesis.settings(
            max_examples=10 * self.options.examples + 1,
            backend="hypothesis",
            database=None,
            deadline=None,
            derandomize=False,
            print_blob=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
            verbosity=hypothesis.Verbosity.quiet,
        )
        try:
            return hypothesis.find(plans(uses, 2), is_new, settings=settings, random=random.Random(self.options.seed))
        except (NoSuchExample, _Spent):
            return ()

    def _verdict(self, plan: Plan) -> Verdict | None:
        if plan not in self._verdicts:
            if time.monotonic() > self._deadline:
                self._result.out_of_time = True
                return None
            run = self._play(plan)
            verdict = self._judge(run)
            self._verdicts[plan] = verdict and verdict._replace(did=run.session.hide(verdict.did))
            self._result.examples += 1
            self.progress(self._result)
        return self._verdicts[plan]

    def _report(self, plan: Plan, verdict: Verdict) -> None:
        known = any(use.name in self.known for use in plan)
        # A known quirk must not hide another that trips over the same line.
        key = verdict.title, verdict.cause + " (known)" * known
        case = write_plan(plan)
        if bug := self._bugs.get(key):
            bug.quirks.setdefault(plan[-1].name, [case, verdict.did])
            return
        # Once more, so that a flaky test is not blamed on a quirk.
        run = self._play(plan)
        if self._judge(run) is None:
            return
        bug = self._bugs[key] = Bug.of(plan, verdict, self.command(case), known)
        if self.options.save:
            path = self.options.save / f"{portable_name(f'{self.name}.{case}')}.json"
            played = [step.exchange for step in run.session.steps if step.exchange.response.status]
            Cassette(played, scripted=True).scrubbed(run.session.scrubber).save(path)
            bug.saved = str(path)
