"""A careful tool loop that chains its responses on a WebSocket, and the bugs that can be planted in it."""

import json
from contextlib import ExitStack, suppress

import httpx
from websockets.exceptions import ConnectionClosed, InvalidHandshake
from websockets.sync.client import connect

# Each bug, with a quirk that has to show it.
BUGS = {
    "close_is_success": "closed_in_mid_answer",
    "takes_any_terminal": "terminal_repeated",
    "keeps_the_chain": "closed_between_turns",
    "resends_too_big": "message_too_big",
    "ignores_errors": "parent_not_found",
    "no_timeout": "stall",
    "reuses_after_timeout": "late_answer",
    "default_size_limit": "large_event",
    "warms_up_over_http": "upgrade_refused",
    "text_only": "binary_messages",
}
URL = "://api.openai.com/v1/responses"
ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done", "error")


class NoAnswer(Exception):
    pass


class TooBig(NoAnswer):
    pass


def refund(order):
    return f"Refunded {order}"


class Agent:
    def __init__(self, bug):
        self.bug, self.connection, self.parent, self.ended = bug, None, None, set()
        self.stack = ExitStack()

    def run(self, question):
        with self.stack:
            history = new = [{"role": "user", "content": question}]
            for _ in range(5):
                output = self.turn(history, new)["output"]
                calls = [item for item in output if item["type"] == "function_call"]
                if not calls:
                    return "".join(part.get("text", "") for item in output for part in item.get("content", []))
                new = [
                    {"type": "function_call_output", "call_id": call["call_id"], "output": self.answer(call)}
                    for call in calls
                ]
                history = history + output + new
        raise NoAnswer("Too many turns.")

    def answer(self, call):
        arguments = json.loads(call["arguments"])
        return refund(**arguments) if call["name"] == "refund" and set(arguments) == {"order"} else "No such call."

    def turn(self, history, new):
        body = {"model": "gpt-5", "store": False}
        for _ in range(2):
            chain = {"input": new, "previous_response_id": self.parent} if self.parent else {"input": history}
            try:
                return self.over_socket(body | chain)
            except InvalidHandshake, TooBig:
                break
            except TimeoutError:
                if self.bug != "reuses_after_timeout":
                    self.forget()
            except NoAnswer, ConnectionClosed, EOFError:
                self.forget()
        self.forget()
        extra = {"generate": True} if self.bug == "warms_up_over_http" else {}
        try:
            return self.checked(httpx.post(f"https{URL}", json=body | extra | {"input": history}).json())
        except httpx.HTTPError as error:
            raise NoAnswer(error) from error

    def forget(self):
        self.stack.close()
        self.connection = None
        if self.bug != "keeps_the_chain":
            self.parent = None

    def over_socket(self, body):
        limit = {} if self.bug == "default_size_limit" else {"max_size": None}
        self.connection = self.connection or self.stack.enter_context(connect(f"wss{URL}", **limit))
        self.connection.send(json.dumps({"type": "response.create"} | body))
        response = self.checked(self.read())
        self.parent = response["id"]
        self.ended.add(self.parent)
        return response

    def read(self):
        items = []
        while True:
            try:
                message = self.connection.recv(None if self.bug in ("no_timeout", "ignores_errors") else 60)
            except ConnectionClosed as closed:
                return self.after_close(closed, items)
            with suppress(ValueError):
                event = json.loads(message.removeprefix("") if self.bug == "text_only" else message)
                if event["type"] == "response.output_text.delta":
                    items.append({"type": "message", "content": [{"text": event["delta"]}]})
                response = event.get("response", {})
                is_old = response.get("id") in self.ended and self.bug != "takes_any_terminal"
                if event["type"] in ENDS and not is_old and (response or self.bug != "ignores_errors"):
                    return response

    def after_close(self, closed, items):
        if self.bug == "close_is_success":
            return {"id": "", "status": "completed", "output": items}
        if self.bug == "default_size_limit" and closed.sent and closed.sent.code == 1009:
            raise RuntimeError("An event is too big.")
        if closed.rcvd and closed.rcvd.code == 1009 and self.bug != "resends_too_big":
            raise TooBig
        raise closed

    def checked(self, response):
        if response.get("status") != "completed":
            raise NoAnswer("The response did not complete.")
        return response
