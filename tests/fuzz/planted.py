"""A small agent with its own parser, on raw httpx. It is right unless it is given the name of a bug."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx

BUGS = """
    lf_only splits_on_unicode decodes_each_chunk last_data_line needs_space keeps_bom reads_done_marker
    needs_event_name unknown_event unknown_item first_part_only by_position latest_item closes_in_order
    terminal_output_only added_blob drops_second_thought null_usage refusal_has_text incomplete_is_unknown
    no_terminal_is_fine error_is_logged flat_error_only parses_error_page no_timeout reads_past_the_end
    runs_cut_call runs_answered_call trusts_tool_name trusts_arguments restarts_run keeps_text_on_retry
    fallback_typo
""".split()  # noqa: SIM905
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "name": name, "strict": False, "parameters": SCHEMA} for name in ("refund", "look_up")]
HTTP, POOL = httpx.Client(), ThreadPoolExecutor(1)


class NoAnswer(Exception):
    pass


class TryAgain(NoAnswer):
    pass


def refund(order):
    return f"Zurückgezahlt: {order}"


def find_order(order):
    return f"Order {order} was sent"


FUNCTIONS = {"refund": refund, "look_up": find_order}


class Agent:
    def __init__(self, bug=None):
        self.bug, self.shown, self.tokens = bug, "", 0

    def run(self, question):
        try:
            return self.loop(question)
        except TryAgain:
            if self.bug != "restarts_run":
                raise
            return self.loop(question)

    def loop(self, question):
        history = [{"role": "user", "content": question}]
        for _ in range(4):
            items, whole = self.turn(history)
            answered = {item["call_id"] for item in items if item["type"] == "function_call_output"}
            if self.bug == "runs_answered_call":
                answered = set()
            calls = [item for item in items if item["type"] == "function_call" and item.get("call_id") not in answered]
            if not whole and self.bug != "runs_cut_call":
                raise NoAnswer("The response is incomplete.")
            if not calls:
                return self.text_of(items)
            if self.bug == "drops_second_thought":
                items = [item for n, item in enumerate(items) if not (n == 1 and item["type"] == "reasoning")]
            history += items
            history += [
                {"type": "function_call_output", "call_id": self.id_of(c), "output": self.call(c)} for c in calls
            ]
        raise NoAnswer("Too many turns.")

    def id_of(self, call):
        if "call_id" not in call:
            raise NoAnswer("A call has no id.")
        return call["call_id"]

    def call(self, call):
        if call["name"] not in FUNCTIONS and self.bug != "trusts_tool_name":
            return "No such tool."
        try:
            arguments = json.loads(call["arguments"])
        except ValueError:
            arguments = dict(re.findall(r'"(\w+)":"([^"]*)', call["arguments"])) if self.bug == "runs_cut_call" else {}
        if set(arguments) != {"order"} and self.bug != "trusts_arguments":
            return "Bad arguments."
        return POOL.submit(FUNCTIONS[call["name"]], **arguments).result()

    def text_of(self, items):
        messages = [item for item in items if item["type"] == "message" and item.get("phase") != "commentary"]
        parts = [part for message in messages for part in message["content"]]
        if self.bug == "first_part_only":
            parts = parts[:1]
        if not parts or (self.bug != "refusal_has_text" and any(part["type"] == "refusal" for part in parts)):
            raise NoAnswer("There is no text.")
        text = "".join(part["text"] for part in parts)
        return self.shown if self.bug == "keeps_text_on_retry" and self.retried else text

    def turn(self, history):
        self.shown, self.retried = "", False
        for model in ("gpt-5", "gpt-5", "gpt-5-mini"):
            if model != "gpt-5" and self.bug == "fallback_typo":
                model = self.fallback_model
            try:
                return self.read(self.events(model, history))
            except TryAgain:
                if self.bug == "restarts_run":
                    raise
                self.retried = True
        raise NoAnswer("The server is down.")

    def events(self, model, history):
        body = {"model": model, "input": history, "tools": TOOLS, "stream": True}
        timeout = None if self.bug == "no_timeout" else 30
        try:
            with HTTP.stream(
                "POST", "https://api.openai.com/v1/responses", content=json.dumps(body), timeout=timeout
            ) as reply:
                if reply.status_code != 200:
                    raise TryAgain(json.loads(reply.read()) if self.bug == "parses_error_page" else reply.status_code)
                yield from self.parse(reply.iter_bytes())
        except httpx.TransportError as error:
            raise TryAgain(error) from error

    def parse(self, chunks):
        name, data = None, []
        for line in self.lines(chunks):
            field, _, value = line.partition(":")
            if field == "event":
                name = value.strip()
            elif field == "data":
                data.append(value[1:] if self.bug == "needs_space" else value.strip())
            elif field not in ("", "id", "retry") and self.bug == "keeps_bom":
                raise NoAnswer("A line is no field.")
            elif not line:
                text = "".join(data[-1:] if self.bug == "last_data_line" else data)
                if text and (text != "[DONE]" or self.bug == "reads_done_marker"):
                    event = self.decode(text)
                    yield event | {"type": name} if self.bug == "needs_event_name" else event
                name, data = None, []

    def decode(self, text):
        try:
            return json.loads(text)
        except ValueError as error:
            raise NoAnswer("An event is no JSON.") from error

    def lines(self, chunks):
        if self.bug == "decodes_each_chunk":
            chunks = (chunk.decode().encode() for chunk in chunks)
        rest, is_first = b"", self.bug != "keeps_bom"
        for chunk in chunks:
            rest += chunk
            *lines, rest = re.split(
                rb"\n" if self.bug == "lf_only" else rb"\r\n|\n|\r(?=.)|(?<=\r)\r", rest, flags=re.S
            )
            for line in lines:
                text = line.decode("utf-8-sig" if is_first else "utf-8")
                yield from text.splitlines() or [""] if self.bug == "splits_on_unicode" else [text]
                is_first = False
        if rest.endswith(b"\r"):
            yield ""

    def read(self, events):
        added, done, arguments = [], {}, {}
        for event in events:
            kind, index = event["type"], event.get("output_index", len(done))
            if kind == "response.output_item.added":
                added.append(event["item"])
                arguments[index] = ""
            elif kind == "response.output_text.delta":
                self.shown += event["delta"]
            elif kind == "response.function_call_arguments.delta" and self.bug in ("latest_item", "closes_in_order"):
                key = max(arguments) if self.bug == "latest_item" else index
                arguments[key] = arguments.get(key, "") + event["delta"]
            elif kind == "response.output_item.done":
                done[index, event["item"].get("call_id") or event["item"].get("id")] = self.finished(
                    event, added, arguments
                )
            elif kind in ("response.completed", "response.done") or (
                kind == "response.incomplete" and self.bug != "incomplete_is_unknown"
            ):
                if self.bug in ("reads_past_the_end", "reads_done_marker"):
                    list(events)
                return self.ended(event["response"], [done[key] for key in sorted(done, key=lambda key: key[0])])
            elif kind in ("error", "response.failed"):
                if self.bug == "error_is_logged":
                    return list(done.values()), True
                raise TryAgain(event["message"] if self.bug == "flat_error_only" else kind)
            elif self.bug in ("unknown_event", "incomplete_is_unknown") and kind in (
                "keepalive",
                "response.incomplete",
            ):
                {}[kind]
        if self.bug == "no_terminal_is_fine":
            return list(done.values()), True
        raise TryAgain("The stream ended early.")

    def finished(self, event, added, arguments):
        item = event["item"]
        if self.bug == "unknown_item":
            {"message": 1, "reasoning": 1, "function_call": 1, "function_call_output": 1}[item["type"]]
        if self.bug == "by_position":
            added[event["output_index"]]
        if self.bug == "added_blob" and item["type"] == "reasoning":
            return next((each for each in added if each["id"] == item["id"]), item)
        if self.bug in ("latest_item", "closes_in_order") and arguments:
            index = min(arguments) if self.bug == "closes_in_order" else event.get("output_index")
            if text := arguments.pop(index, ""):
                return item | {"arguments": text}
        return item

    def ended(self, response, items):
        if self.bug == "null_usage":
            self.tokens += response["usage"]["total_tokens"]
        listed = response.get("output") or []
        if self.bug == "terminal_output_only" or len(listed) > len(items):
            items = listed
        return items, response["status"] == "completed"
