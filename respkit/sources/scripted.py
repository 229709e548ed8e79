"""Answers that a test gives in order."""

from collections.abc import Callable

from respkit.checks.rulebook import Precedent
from respkit.sources.source import Answer, Miss, Reply
from respkit.traffic import Exchange, Request, Response

ScriptedAnswer = Callable[[Request, int], Response]
"""It is given the request and its number."""


class Scripted:
    def __init__(self) -> None:
        self.answers: list[ScriptedAnswer] | None = None
        """None until the test gives a script. An empty one says that nothing is to be asked."""
        self.played = 0

    def add(self, answers: tuple[ScriptedAnswer, ...]) -> None:
        if not all(map(callable, answers)):
            raise TypeError("Each answer comes from respkit.script, as in `script(answer(call('f')), answer('Hi'))`.")
        self.answers = [*(self.answers or []), *answers]

    def covers(self, request: Request) -> bool:
        return self.answers is not None and (bool(request.route) or request.opens_socket)

    def answer(self, request: Request) -> Reply:
        answers = self.answers or []
        if request.opens_socket or request.warms_up:
            return Miss("A script holds no handshake and no warm-up.")
        if self.played == len(answers):
            return Miss(f"The script has {len(answers)} answers, and the client sent one more request.")
        self.played += 1
        response = answers[self.played - 1](request, self.played)
        # A script shows nothing about a server, but it may refuse a request on purpose.
        precedent = Precedent(request.fields) if response.status in (400, 404) else None
        return Answer(Exchange(request, response), precedent=precedent, scripted=self.played - 1)
