"""What a test sees of its session."""

from collections.abc import Callable

from respkit.cassette import Cassette
from respkit.checks import Finding
from respkit.modes.mode import Mode
from respkit.protocol import Turn
from respkit.review.mask import Mask
from respkit.session import Step
from respkit.sources import ScriptedAnswer
from respkit.traffic import Request


class SessionView:
    def __init__(self, mode: Callable[[], Mode]) -> None:
        self._mode = mode

    @property
    def requests(self) -> list[Request]:
        """What was really sent to Responses routes, in order."""
        return [step.exchange.request for step in self._steps()]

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
        return self._mode().settings.mask

    def script(self, *answers: ScriptedAnswer) -> None:
        """Give these answers, in order, in place of a recording. See `respkit.script`."""
        self._mode().script.add(answers)

    def cassette(self) -> Cassette:
        """The traffic so far, scrubbed."""
        return self._mode().cassette()

    def _steps(self) -> list[Step]:
        return [step for step in self._mode().session.trace if step.exchange.request.route and not step.missed]
