"""A failing and a passing example for each request rule. The reference page is generated from them too."""

from dataclasses import dataclass, field

from respkit import Turn, Usage, check_request
from respkit.catalogue import in_force
from respkit.protocol.turn import Sighting
from respkit.traffic.ledger import Carrier, Ledger

USER = {"role": "user", "content": "Hi"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "blob"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": '{"a":1}'}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "x"}
SAID = {"role": "assistant", "id": "msg_1", "content": "Hm"}
INCLUDE = ["reasoning.encrypted_content"]
OBJECT = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
PREVIOUS = {"previous_response_id": "resp_1"}
SOCKET = "wss://api.openai.com/v1/responses"


@dataclass
class Example:
    """Each body is added to `{"model": "gpt-5"}`. `issued` is the output of the response before."""

    bad: dict
    good: dict
    issued: list = field(default_factory=list)
    earlier: dict = field(default_factory=dict)
    turn: dict = field(default_factory=dict)
    url: str = "https://api.openai.com/v1/responses"
    carrier: Carrier | None = None
    """Of the bad request, where the rule is about what its connection remembers."""

    def findings(self, body):
        if self.carrier and body is self.bad:
            ledger = Ledger()
            for earlier in self.history():
                ledger.add(*earlier)
            return in_force().rulebook({}).check({"model": "gpt-5"} | body, self.url, ledger, self.carrier).findings
        return check_request({"model": "gpt-5"} | body, url=self.url, history=self.history())

    def history(self):
        turn = Turn(self.issued, Usage(2000), id="resp_1", **self.turn)
        return [({"model": "gpt-5", "input": [USER]} | self.earlier, turn)] if self.issued else []


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def items(*given, **more):
    return {"input": list(given), **more}


def loop(thought=THOUGHT, call=CALL, **more):
    return items(USER, thought, call, OUTPUT, **more)


def tool(**fields):
    return {"tools": [{"type": "function", "name": "f", **fields}]}


def part(role, **fields):
    return items({"role": role, "content": [fields]})


BARE = without(CALL, "id")
MESSAGE = SAID | {"type": "message"}
ISSUED = [THOUGHT, CALL]
JSON_MODE = {"text": {"format": {"type": "json_object"}}}
COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "short"}
COMPACTS = {"context_management": [{"type": "compaction"}]}
CHECKS = [{"id": "cu_sc_1"}]
CLICK = {"type": "computer_call", "id": "cu_1", "call_id": "c", "status": "completed", "pending_safety_checks": CHECKS}
SHOT = {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot", "file_id": "file-1"}}
UPDATE = {"type": "configuration_update", "reasoning": {"effort": "high"}}
TRIGGER = {"type": "compaction_trigger"}
DEFERRED = {"type": "function", "name": "f", "defer_loading": True}
SEARCHING = {"tools": [{"type": "tool_search"}, DEFERRED]}
WEB = {"tools": [{"type": "web_search"}]}
PDF = "data:application/pdf;base64,AA=="


def strict(value):
    return tool(strict=True, parameters=OBJECT | {"properties": {"a": value}})


def nested(levels):
    return OBJECT | {"properties": {"a": nested(levels - 1)}} if levels > 1 else OBJECT


def namespace(name):
    return {"type": "namespace", "name": name, "description": "Tools.", **tool()}


EXAMPLES = {
    "research-tools": Example({"model": "o3-deep-research"}, WEB | {"model": "o3-deep-research"}),
    "namespace-collides": Example(
        {"tools": [{"type": "image_generation"}, namespace("image_gen")]},
        {"tools": [{"type": "image_generation"}, namespace("art")]},
    ),
    "namespace-reserved": Example({"tools": [namespace("web")]}, {"tools": [namespace("browser")]}),
    "image-data": Example(
        part("user", type="input_image", image_url="data:image/png;base64,"),
        part("user", type="input_image", image_url="data:image/png;base64,AA=="),
    ),
    "response-id-malformed": Example({"previous_response_id": "@results.id"}, PREVIOUS),
    "history-before-compaction": Example(
        items(USER, without(SAID, "id"), COMPACTION, USER), items(COMPACTION, USER), [COMPACTION]
    ),
    "compaction-dropped": Example(
        items(USER, SAID, USER, **COMPACTS), items(COMPACTION, SAID, USER, **COMPACTS), [COMPACTION, MESSAGE]
    ),
    "safety-check-unacknowledged": Example(
        items(SHOT, **PREVIOUS), items(SHOT | {"acknowledged_safety_checks": CHECKS}, **PREVIOUS), [CLICK]
    ),
    "part-source": Example(
        part("user", type="input_file", file_data=PDF), part("user", type="input_file", file_data=PDF, filename="a.pdf")
    ),
    "feature-unsupported": Example(SEARCHING, SEARCHING | {"model": "gpt-5.4"}),
    "tool-needs-effort": Example(WEB | {"reasoning": {"effort": "minimal"}}, WEB | {"reasoning": {"effort": "low"}}),
    "saved-prompt": Example({"prompt": {"id": "pmpt_1"}}, {"instructions": "Be brief."}),
    "settings-conflict": Example(
        {"background_options": {"completion_window": "2h"}},
        {"background_options": {"completion_window": "2h"}, "background": True},
    ),
    "update-misplaced": Example(
        items(UPDATE, UPDATE, USER, model="gpt-6-sol"), items(UPDATE, USER, UPDATE, USER, model="gpt-6-sol")
    ),
    "trigger-not-last": Example(items(TRIGGER, USER), items(USER, TRIGGER)),
    "deferred-tools": Example({"model": "gpt-5.4", "tools": [DEFERRED]}, SEARCHING | {"model": "gpt-5.4"}),
    "tool-settings-conflict": Example(
        {"tools": [{"type": "image_generation", "frame_count": 4}]},
        {"tools": [{"type": "image_generation", "frame_count": 4, "output_format": "gif"}]},
    ),
    "strict-keyword": Example(
        strict({"type": "string", "format": "uri"}), strict({"type": "string", "format": "uuid"})
    ),
    "strict-too-large": Example(strict(nested(11)), strict(nested(2))),
    "tool-shape": Example(
        {"tools": [{"type": "code_interpreter"}]},
        {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]},
    ),
    "request-shape": Example({"reasoning": "low"}, {"reasoning": {"effort": "low"}}),
    "unknown-parameter": Example(items(BARE | {"parsed_arguments": {"a": 1}}, OUTPUT), items(BARE, OUTPUT)),
    "unknown-value": Example({"truncation": "automatic"}, {"truncation": "auto"}),
    "reasoning-without-follower": Example(items(THOUGHT, without(SAID, "id")), items(THOUGHT, SAID)),
    "item-without-reasoning": Example(items(USER, CALL, OUTPUT), loop(), ISSUED),
    "reasoning-not-stored": Example(loop(without(THOUGHT, "encrypted_content"), store=False), loop(store=False)),
    "reasoning-id-changed": Example(loop(THOUGHT | {"id": "rs_2"}), loop(), ISSUED),
    "blob-changed": Example(loop(THOUGHT | {"encrypted_content": "bl*b"}), loop(), ISSUED),
    "blob-from-added": Example(
        loop(THOUGHT | {"encrypted_content": "bl"}),
        loop(),
        ISSUED,
        turn={"sightings": [Sighting(0, "added", "rs_1", "bl")]},
    ),
    "reasoning-from-other-api": Example(loop(), items(USER, BARE, OUTPUT), ISSUED, turn={"origin": "azure"}),
    "reasoning-status": Example(items(THOUGHT | {"status": None}, SAID), items(THOUGHT, SAID)),
    "reasoning-without-summary": Example(items(without(THOUGHT, "summary"), SAID), items(THOUGHT, SAID)),
    "reasoning-with-content": Example(
        items(THOUGHT | {"content": [{"type": "reasoning_text", "text": "Hm"}]}, SAID, store=False),
        items(THOUGHT, SAID, store=False),
        url="https://chatgpt.com/backend-api/codex/responses",
    ),
    "include-unsupported": Example({"model": "gpt-4o", "include": INCLUDE}, {"include": INCLUDE}),
    "include-missing": Example({"store": False}, {"store": False, "include": INCLUDE}),
    "include-unknown": Example({"include": ["reasoning.encrypted"]}, {"include": INCLUDE}),
    "call-without-output": Example(items(BARE), items(BARE, OUTPUT)),
    "output-without-call": Example(items(OUTPUT), items(OUTPUT, **PREVIOUS)),
    "output-not-adjacent": Example(
        items(BARE, SAID, OUTPUT), items(SAID, BARE, OUTPUT), url="https://api.deepseek.com/responses"
    ),
    "call-answered-again": Example(
        items(USER, BARE, OUTPUT, SAID, OUTPUT), items(USER, BARE, OUTPUT, SAID, USER), [BARE, OUTPUT, MESSAGE]
    ),
    "duplicate-id": Example(items(SAID, SAID), items(SAID)),
    "id-too-long": Example(items(SAID | {"id": "msg_" + "0" * 61}), items(SAID | {"id": "msg_" + "0" * 60})),
    "id-prefix": Example(items(CALL | {"id": "call_1"}, OUTPUT), items(CALL, OUTPUT)),
    "namespace-dropped": Example(
        items(USER, CALL, OUTPUT), items(USER, CALL | {"namespace": "n"}, OUTPUT), [CALL | {"namespace": "n"}]
    ),
    "content-type": Example(
        part("assistant", type="input_text", text="Hm"), part("assistant", type="output_text", text="Hm")
    ),
    "item-shape": Example(items(BARE, OUTPUT | {"output": {"a": 1}}), items(BARE, OUTPUT)),
    "file-type": Example(
        part("user", type="input_file", file_data="data:audio/mpeg;base64,AA==", filename="a.mp3"),
        part("user", type="input_file", file_data=PDF, filename="a.pdf"),
    ),
    "model-missing": Example({"model": None}, {"model": None, "prompt": {"id": "pmpt_1"}}),
    "sampling-unsupported": Example(
        {"temperature": 0}, {"model": "gpt-5.2", "temperature": 0, "reasoning": {"effort": "none"}}
    ),
    "effort-unsupported": Example(
        {"model": "gpt-5.1", "reasoning": {"effort": "minimal"}}, {"reasoning": {"effort": "minimal"}}
    ),
    "reasoning-unsupported": Example(
        {"model": "gpt-4o", "reasoning": {"effort": "low"}}, {"reasoning": {"effort": "low"}}
    ),
    "out-of-range": Example({"max_output_tokens": 15}, {"max_output_tokens": 16}),
    "value-too-long": Example({"prompt_cache_key": "k" * 65}, {"prompt_cache_key": "k" * 64}),
    "chat-parameter": Example({"max_tokens": 99}, {"max_output_tokens": 99}),
    "previous-not-stored": Example(PREVIOUS, items(USER), [MESSAGE], {"store": False}),
    "previous-with-conversation": Example(PREVIOUS | {"conversation": "conv_1"}, PREVIOUS),
    "json-not-mentioned": Example(JSON_MODE | {"input": "Hi"}, JSON_MODE | {"input": "Say hi in JSON"}),
    "chatgpt-backend": Example(
        {"store": False, "max_output_tokens": 99},
        {"store": False},
        url="https://chatgpt.com/backend-api/codex/responses",
    ),
    "not-portable": Example({"text": {}}, {}),
    "tool-name": Example({"tools": [{"type": "function", "function": {"name": "f"}}]}, tool()),
    "tool-choice-unknown": Example(
        tool() | {"tool_choice": {"type": "function", "name": "g"}},
        tool() | {"tool_choice": {"type": "function", "name": "f"}},
    ),
    "strict-schema": Example(
        tool(strict=True, parameters=without(OBJECT, "required")), tool(strict=True, parameters=OBJECT)
    ),
    "schema-shape": Example(tool(strict=True, parameters={"anyOf": [OBJECT]}), tool(strict=True, parameters=OBJECT)),
    "strict-unset": Example(
        tool(parameters=without(OBJECT, "required")), tool(strict=False, parameters=without(OBJECT, "required"))
    ),
    "reasoning-dropped": Example(items(USER, BARE, OUTPUT), loop(), ISSUED),
    "phase-dropped": Example(
        items(USER, SAID), items(USER, SAID | {"phase": "commentary"}), [MESSAGE | {"phase": "commentary"}]
    ),
    "cache-prefix-broken": Example(
        items(USER, SAID, instructions="It is 9:01."),
        items(USER, SAID, instructions="It is 9:00."),
        [MESSAGE],
        {"instructions": "It is 9:00."},
    ),
    "arguments-rewritten": Example(
        items(USER, CALL | {"arguments": '{"a": 1}'}, OUTPUT), items(USER, CALL, OUTPUT), [CALL]
    ),
    "call-id-reused": Example(items(BARE, BARE, OUTPUT), items(BARE, OUTPUT, BARE, OUTPUT)),
    "instructions-not-carried": Example(
        PREVIOUS, PREVIOUS | {"instructions": "Be brief."}, [MESSAGE], {"instructions": "Be brief."}
    ),
    "history-sent-twice": Example(
        items(USER, without(SAID, "id"), USER, **PREVIOUS), items(USER, **PREVIOUS), [MESSAGE]
    ),
    "socket-field-over-http": Example({"generate": False}, {}),
    "stream-id-invalid": Example({"stream_id": "a b"}, {"stream_id": "a.b"}, url=SOCKET),
    "too-many-lanes": Example({"stream_id": "33"}, {"stream_id": "1"}, url=SOCKET, carrier=Carrier(True, lanes=33)),
    "parent-evicted": Example(
        PREVIOUS, items(USER), [MESSAGE], {"store": False}, url=SOCKET, carrier=Carrier(True, True, True)
    ),
    "background-on-socket": Example({"background": True}, {}, url=SOCKET),
    "too-big-again": Example(items(USER, USER), items(USER), url=SOCKET, carrier=Carrier(True, was_too_big=True)),
}

# For each stream rule, a quirk that breaks it.
STREAM_EXAMPLES = {
    "unreadable-event": "malformed_event",
    "event-name": "wrong_event_names",
    "no-opening": "no_created",
    "no-terminal": "no_terminal",
    "after-terminal": "terminal_twice",
    "sequence-numbers": "sequence_backwards",
    "index-missing": "no_output_index",
    "index-order": "index_gaps",
    "item-lifecycle": "no_item_added",
    "items-overlap": "overlapping_items",
    "part-not-added": "no_part_events",
    "id-changes": "item_ids_change",
    "deltas-differ": "wrong_deltas",
    "terminal-output": "terminal_output_empty",
    "hidden-items": "hidden_calls",
    "usage-incomplete": "null_usage",
    "field-missing": "call_without_id",
}
