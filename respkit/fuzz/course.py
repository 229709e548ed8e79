"""The course that a test takes when nothing is altered."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from respkit.fuzz.questions import Questions
from respkit.fuzz.trial import ToolCall
from respkit.fuzz.watching.tools import values_in
from respkit.protocol.grammar import RESULTS, call_key, input_items, kind_of, open_calls
from respkit.protocol.values import Json, as_dict, as_str, try_loads
from respkit.quirks import Over, Quirk
from respkit.quirks.altering import Original, can_alter
from respkit.quirks.plan import Use
from respkit.review.mask import Mask
from respkit.session import Step
from respkit.sources import Position


def tool_call(item: Json) -> ToolCall:
    name = as_str(item.get("name")) or kind_of(item).removesuffix("_call")
    action, operation = as_dict(item.get("action")), as_dict(item.get("operation"))
    given = [
        try_loads(as_str(item.get("arguments"))),
        item.get("input"),
        action.get("commands", action.get("command")),
        operation.get("diff"),
    ]
    return ToolCall(call_key(item), name, frozenset(values_in(given, 10)))


@dataclass(frozen=True)
class Course:
    numbers: Mapping[Position, int]
    """As a snapshot counts: from 1, and only the answers of the Responses API."""
    plays: Counter[Position]
    questions: Counter[bytes]
    originals: Mapping[int, Original]
    tool_calls: list[ToolCall]
    outputs: Mapping[str, object]
    requests: int
    """As `Trial.requests` counts them."""

    @classmethod
    def of(cls, trace: Sequence[Step], mask: Mask, quirks: Mapping[str, Quirk]) -> Course:
        answered = [(step, step.answer) for step in trace if step.answer and step.exchange.request.route]
        plays = Counter(answer.position for _, answer in answered)
        in_order = sorted(plays, key=lambda position: (position[0] or 0, position[1] or 0))
        numbers = {position: number for number, position in enumerate(in_order, 1)}
        originals: dict[int, Original] = {}
        finished = set()
        # What follows a steer or an injection was recorded for just that point of the answer.
        steered = {step.exchange.request.connection for step, _ in answered if step.exchange.request.method == "SEND"}
        for step, answer in answered:
            exchange, number = step.exchange, numbers[answer.position]
            if exchange.request.creates and exchange.response.gaps and exchange.request.connection in steered:
                continue
            # A last poll is fuzzed. Retrieving what the client has had already is not: the two must agree.
            if can_alter(exchange) and (exchange.request.creates or exchange.turn.id not in finished):
                originals.setdefault(number, Original(exchange, quirks))
                finished.add(exchange.turn.id)
        requests = [step.exchange.request for step, _ in answered]
        calls = [tool_call(item) for each in originals.values() for item in open_calls(each.exchange.turn.items)]
        results = (item for request in requests for item in input_items(request.json) if kind_of(item) in RESULTS)
        outputs = {call_key(item): item.get("output") for item in results}
        questions = Counter(map(Questions(mask).of, requests))
        return cls(numbers, plays, questions, originals, calls, outputs, sum(not each.warms_up for each in requests))

    def uses(self, quirks: Sequence[Quirk]) -> list[Use]:
        """Each quirk on each response that is worth it. Variations come first: a fault is likelier to leave state."""
        uses = [use for number in self._worth_altering() for use in self.originals[number].applicable(quirks, number)]
        return sorted((use for use in uses if not self._is_redundant(use)), key=lambda use: use.is_fault)

    def _worth_altering(self) -> list[int]:
        """One response of each shape, and the last: a long conversation repeats itself."""
        shapes: dict[object, int] = {}
        for number, original in sorted(self.originals.items()):
            items = original.exchange.turn.items
            request = original.exchange.request
            carried = (
                request.on_socket,
                request.warms_up,
                request.on_socket and "previous_response_id" in request.fields,
            )
            shapes.setdefault((original.stream, carried, *((kind_of(i), str(i.get("name"))) for i in items)), number)
        return sorted({*shapes.values(), max(self.originals)})

    def _is_redundant(self, use: Use) -> bool:
        """A quirk of the handshake strikes the first connection, whichever response it is planned for."""
        requests = {number: each.exchange.request for number, each in self.originals.items()}
        on_socket = (number for number, each in requests.items() if each.on_socket and not each.warms_up)
        return use.quirk.over is Over.handshake and use.number != min(on_socket)
