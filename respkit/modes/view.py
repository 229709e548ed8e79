"""What a test sees of its session."""

from collections.abc import Callable
from functools import partial
from typing import Any

from respkit.cassette import Cassette
from respkit.checks import Finding
from respkit.modes.mode import Mode
from respkit.protocol import Turn
from respkit.review.mask import Mask
from respkit.review.transcript import last_request, transcript
from respkit.session import Step
from respkit.sources import ScriptedAnswer
from respkit.traffic import Request


class SentRequest:
    """A request as it was sent. It is no dataclass, because syrupy would write out each field, the key among them."""

    def __init__(self, request: Request, describe: Callable[[], str]) -> None:
        self._request, self._describe = request, describe

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._request, name)

    def __eq__(self, other: object) -> bool:
        return self._request == other._request if isinstance(other, SentRequest) else NotImplemented

    def __repr__(self) -> str:
        return self._describe()


class SessionView:
    """Its `repr`, and that of each request, is a scrubbed transcript. That is what syrupy keeps of an object."""

    def __init__(self, mode: Callable[[], Mode]) -> None:
        self._mode = mode

    @property
    def requests(self) -> list[SentRequest]:
        """What was really sent to Responses routes, in order."""
        mode, exchanges = self._mode(), [step.exchange for step in self._steps()]

        def describe(count: int) -> str:
            return last_request(mode.session.scrubber().exchanges(exchanges[:count]), mode.mask)

        return [SentRequest(each.request, partial(describe, count)) for count, each in enumerate(exchanges, 1)]

    @property
    def turns(self) -> list[Turn]:
        """The answer to each of `requests`, partial where it failed."""
        return [step.exchange.turn for step in self._steps()]

    @property
    def findings(self) -> list[Finding]:
        return [finding for step in self._steps() for finding in step.checked.findings]

    @property
    def quirks(self) -> list[str]:
        """The quirks that the fuzzer has applied so far in this run."""
        return [name for step in self._steps() if step.answer for name in step.answer.quirks]

    @property
    def mask(self) -> Mask:
        return self._mode().mask

    def script(self, *answers: ScriptedAnswer) -> None:
        """Give these answers, in order, in place of a recording. See `respkit.script`."""
        self._mode().script.add(answers)

    def cassette(self) -> Cassette:
        """The traffic so far, scrubbed."""
        return self._mode().cassette()

    def __repr__(self) -> str:
        try:
            mode = self._mode()
        except AttributeError:
            return "<respkit_session, outside a test>"
        # The first line has the version of our own files.
        return transcript(mode.cassette().exchanges, mode.mask).partition("\n\n")[2].rstrip() or "no requests"

    def _steps(self) -> list[Step]:
        return [step for step in self._mode().session.trace if step.exchange.request.route and not step.missed]
