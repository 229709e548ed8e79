"""Keeps secrets off the disk and out of reports.

A scrubber first learns each value that stands where a credential belongs, then replaces it there
and wherever else it is echoed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import quote, unquote

from respkit.protocol import sse
from respkit.protocol.values import Json, as_dict, as_str, clone, dicts, dumps, try_loads
from respkit.traffic import Exchange, Request, Response

REDACTED = "REDACTED"
# Local keys are words like `test`, whose echoes are no echoes.
MIN_ECHO = 16

_KEPT_HEADER = re.compile(
    r"content-type|content-disposition|location|openai-(?:beta|version)|retry-after(?:-ms)?"
    r"|x-(?:request-id|should-retry|ratelimit-[a-z-]+)"
)
_SECRET_HEADER = re.compile(r"authorization|(?<!idempotency-)key|token(?!s)|secret|cookie|organization|project|account")
_SECRET_FIELD = re.compile(
    r"authorization|(?:access|refresh|id|session|auth)[_-]?token|secret|api[_-]?key|password", re.I
)
# These are no credentials, and a tool call may well hold one. So each has a mark that replay can fill in again.
_IDENTITIES = {"user": "REDACTED_USER", "safety_identifier": "REDACTED_SAFETY_IDENTIFIER"}
_SCHEMAS = ("parameters", "schema", "input_schema", "output_schema")
_URL_SECRET = re.compile(
    r"(://)([^/?#@\s]+)(?=@)"
    r"|((?:^|[?&])(?:[\w.-]*(?:key|token|secret|password|signature|credential)|sig|code|auth)=)([^&#\s]+)",
    re.I,
)
# A digit and a capital tell a real key or id from prose such as "org-chart-for-the-new-team".
_SHAPED = re.compile(
    r"(?<![\w-])((?:sk-(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{20,300}|(?:org-|proj_)(?=\w*[A-Z\d])[A-Za-z\d]{20,40}))"
    r'|"(?:access_token|refresh_token|id_token|client_secret|authorization)"\s*:\s*"([^"\\]{16,})"',
    re.A,
)
_SHAPE_HINTS = ("sk-", "org-", "proj_", "_token", "client_secret", "authorization")
_HINTS = b'sk- org- proj_ :// "user": _identifier "headers" authorization token\\ token" secret key" password'.split()


def restore_identities(response: Response, request: Request) -> Response:
    """Put the `user` that this request carries where the recorded response echoed its own."""
    for name, mark in _IDENTITIES.items():
        if value := as_str(request.fields.get(name)):
            frames = [frame.replace(mark.encode(), dumps(value)[1:-1]) for frame in response.frames]
            response = response if frames == response.frames else replace(response, frames=frames)
    return response


class Scrubber:
    def __init__(self) -> None:
        self.found: dict[str, str] = {}
        """Each secret, with the place where it was first seen."""
        self._echoes: dict[str, str] = {}
        """What to replace, longest first, and with what."""

    def exchanges(self, exchanges: list[Exchange]) -> list[Exchange]:
        known = None
        # A secret can show up after its first echo, so go round until nothing is new.
        while known != len(self._echoes):
            for exchange in exchanges:
                self.learn_headers(exchange.request.headers)
                self.learn_headers(exchange.response.headers)
            known = len(self._echoes)
            clean = [Exchange(self.request(e.request), self.response(e.response), e.teardown) for e in exchanges]
        return clean

    def learn(self, value: str, place: str, mark: str = REDACTED) -> None:
        if value in self.found or REDACTED in value:
            return
        self.found[value] = place
        if len(value) >= MIN_ECHO or (len(value) >= 8 and value.startswith(("org-", "proj_"))):
            echoes = self._echoes | {value: mark, quote(value, safe=""): mark}
            self._echoes = {echo: echoes[echo] for echo in sorted(echoes, key=len, reverse=True)}

    def learn_headers(self, headers: dict[str, str]) -> None:
        for name, value in headers.items():
            if _SECRET_HEADER.search(name):
                values = [value.rpartition(" ")[2]]
                if "cookie" in name:
                    pattern = r"(?:^|, )[^=;, ]+=([^;,]+)" if name == "set-cookie" else r"=([^;]+)"
                    values = re.findall(pattern, value) or [value]
                for each in values:
                    self.learn(each, f"the {name} header")

    def learn_redacted(self, sent: Any, recorded: Any) -> None:
        """What stands where a recording has REDACTED is the secret, which only a response may have shown then."""
        if isinstance(sent, dict) and isinstance(recorded, dict):
            sent, recorded = [sent.get(key) for key in recorded], list(recorded.values())
        if isinstance(sent, list) and isinstance(recorded, list):
            for pair in zip(sent, recorded, strict=False):
                if pair[0] != pair[1]:
                    self.learn_redacted(*pair)
        elif isinstance(sent, str) and isinstance(recorded, str) and REDACTED in recorded:
            before, _, after = recorded.partition(REDACTED)
            following = re.escape(after.partition(REDACTED)[0]) or "$"
            if found := re.match(rf"{re.escape(before)}(\S+?){following}", sent):
                self.learn(found[1], "a request, where its recording is redacted")

    def text(self, text: str) -> str:
        self._learn_shapes(text)
        for secret, mark in self._echoes.items():
            text = text.replace(secret, mark)
        return text

    def request(self, request: Request) -> Request:
        self.learn_headers(request.headers)
        body, content = request.json, request.content
        if body is not None and self._suspect(dumps(body)):
            body = self._settled(body)
        url = self._url(request.url)
        return Request(request.method, url, self._headers(request.headers), body, content and self._bytes(content))

    def response(self, response: Response) -> Response:
        self.learn_headers(response.headers)
        if response.streamed:
            frames = self._stream(response.frames)
        elif (value := try_loads(response.body)) is not None:
            clean = self._settled(value)
            frames = response.frames if clean == value else [dumps(clean)]
        else:
            frames = [self._bytes(frame) for frame in response.frames]
        return replace(response, headers=self._headers(response.headers), frames=frames)

    def _suspect(self, data: bytes) -> bool:
        """Most bodies hold nothing, and searching their bytes is much faster than walking them."""
        return any(map(data.lower().__contains__, _HINTS)) or any(dumps(echo)[1:-1] in data for echo in self._echoes)

    def _learn_shapes(self, text: str) -> None:
        if len(text) >= MIN_ECHO and any(map(text.__contains__, _SHAPE_HINTS)):
            for shaped, token in _SHAPED.findall(text):
                self.learn(shaped or token, "text, in the shape of a key, token or account id")

    def _headers(self, headers: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in headers.items() if _KEPT_HEADER.fullmatch(name)}
        return {name: re.sub(r"[^ -~]", "?", self._url(value)) for name, value in kept.items()}

    def _url(self, url: str) -> str:
        def hide(match: re.Match[str]) -> str:
            for value in (match[2] or "").split(":") if match[1] else [match[4]]:
                self.learn(unquote(value), "a URL")
            return (match[1] or match[3]) + REDACTED

        return self.text(_URL_SECRET.sub(hide, url) if "=" in url or "@" in url else url)

    def _bytes(self, data: bytes) -> bytes:
        text = data.decode(errors="surrogateescape")
        form = re.fullmatch(r"[!-~]+", text)
        return (self._url(text) if form else self.text(text)).encode(errors="surrogateescape")

    def _settled(self, value: Any) -> Any:
        known = len(self._echoes)
        value = self._walk(value)
        return value if known == len(self._echoes) else self._walk(value)

    def _walk(self, value: Any, key: str = "", schema: bool = False) -> Any:
        if isinstance(value, str):
            if schema:
                return self.text(value) if any(echo in value for echo in self._echoes) else value
            is_url = key in ("server_url", "image_url", "file_url") and not value.startswith("data:")
            return value if key == "encrypted_content" else self._url(value) if is_url else self.text(value)
        if isinstance(value, list):
            return [self._walk(each, "[]", schema) for each in value]
        if not isinstance(value, dict):
            return value
        hidden = {} if schema else self._known_fields(value, key)
        clean = {k: self._walk(v, k, schema or k in _SCHEMAS) for k, v in (value | hidden).items()}
        if value.get("logprobs") and clean.get("text") != value.get("text"):
            # They spell the text out, token by token.
            clean["logprobs"] = []
        return clean

    def _known_fields(self, value: Json, key: str) -> Json:
        def hide(secret: Any, name: str) -> str:
            mark = _IDENTITIES.get(name, REDACTED)
            self.learn(
                secret if name in _IDENTITIES else as_str(secret).rpartition(" ")[2], f"the `{name}` field", mark
            )
            return mark

        names = [name for name in value if _SECRET_FIELD.search(name)]
        names += _IDENTITIES if key in ("", "response") or "model" in value else ()
        hidden: Json = {name: hide(value[name], name) for name in names if as_str(value.get(name))}
        if value.get("type") == "mcp" and isinstance(value.get("headers"), dict):
            plain = ("accept", "content-type", "user-agent")
            hidden["headers"] = {
                name: text if name.lower() in plain else hide(text, "headers")
                for name, text in value["headers"].items()
            }
        if secrets := dicts(value.get("domain_secrets")):
            hidden["domain_secrets"] = [s | {"value": hide(s.get("value"), "domain_secrets")} for s in secrets]
        return hidden

    def _stream(self, frames: list[bytes]) -> list[bytes]:
        events = [next(iter(sse.events(frame)), None) for frame in frames]
        joined = clone(events)
        # This pass only learns, so that each secret is known before the deltas are searched.
        for event in filter(None, joined):
            if self._suspect(dumps(event)):
                self._walk(event)
        runs: dict[bytes, list[tuple[Json, Json, str]]] = defaultdict(list)
        for event in filter(None, joined):
            for place, owner, holder, key in _deltas(event):
                if isinstance(holder.get(key), str):
                    runs[dumps(place)].append((owner, holder, key))
        for run in runs.values():
            pieces = [holder[key] for _, holder, key in run]
            for (owner, holder, key), hidden in zip(run, self._across(pieces), strict=True):
                if hidden != holder[key]:
                    holder[key] = hidden
                    owner |= {"logprobs": []} if owner.get("logprobs") else {}
        clean = [self._walk(event) if event and self._suspect(dumps(event)) else event for event in joined]
        return [
            # What is left to find in an unchanged frame is outside its JSON, such as a comment.
            sse.frame(new) if new and new != old else frame if old and not self._echoed(frame) else self._bytes(frame)
            for frame, old, new in zip(frames, events, clean, strict=True)
        ]

    def _echoed(self, frame: bytes) -> bool:
        return any(echo.encode() in frame for echo in self._echoes) and b"encrypted_content" not in frame

    def _across(self, pieces: list[str]) -> list[str]:
        """Deltas with each secret replaced in the delta where it starts."""
        whole = "".join(pieces)
        if self.text(whole) == whole:
            return pieces
        letters = list(whole)
        for found in re.finditer("|".join(map(re.escape, self._echoes)), whole):
            letters[found.start() : found.end()] = [self._echoes[found[0]]] + [""] * (len(found[0]) - 1)
        return ["".join(letters[start:end]) for start, end in pairwise([0, *accumulate(map(len, pieces))])]


def _deltas(event: Json) -> Iterator[tuple[Any, Json, Json, str]]:
    """Where an event may hold a piece of text: what it is a piece of, who has its logprobs, its holder and key."""
    yield [event["type"], event.get("output_index", event.get("item_id"))], event, event, "delta"
    # Chat Completions, which is recorded when it goes to the same host.
    for choice in dicts(event.get("choices")):
        delta = as_dict(choice.get("delta"))
        yield [choice.get("index")], choice, delta, "content"
        for call in dicts(delta.get("tool_calls")):
            yield [choice.get("index"), call.get("index")], choice, as_dict(call.get("function")), "arguments"
