"""Replaces each secret where it shows itself, and wherever else it is echoed."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import unquote

from respkit.protocol import sse
from respkit.protocol.models import KEY_VARIABLE
from respkit.protocol.values import Json, as_str, clone, dicts, dumps, try_loads
from respkit.scrubbing import deltas, evidence
from respkit.scrubbing.echoes import Echoes, is_distinctive
from respkit.scrubbing.evidence import Secret, SecretKind, Span
from respkit.scrubbing.looks import Name, is_placeholder, looks_like, looks_random, read_name
from respkit.scrubbing.redactions import IDENTITY_MARKS, REDACTED
from respkit.traffic import Exchange, Request, Response
from respkit.traffic.messages import BINARY

_KEPT_HEADER = re.compile(
    r"content-type|content-disposition|location|(?:openai|anthropic)-(?:beta|version)|retry-after(?:-ms)?"
    r"|x-(?:request-id|should-retry|ratelimit-[a-z-]+)"
)
_USER_INFO = re.compile(r"(?<=://)[^/?#@\s]+(?=@)")
_SHORTENED = re.compile(r"(?<![\w-])[\w-]{8,400}(?=\.\.\.)|(?<=\.\.\.)[\w-]{8,400}")
_SHORTEST = 8
# Codex sends one with each request. It names the machine.
_INSTALLATION = re.compile(r"installation[-_]id\Z")


def _may_be_secret(value: str) -> bool:
    return len(value) >= _SHORTEST and not is_placeholder(value)


class Scrubber:
    def __init__(self) -> None:
        self.replaced: dict[Secret, None] = {}
        """Those that it took out of a body or a URL."""
        self._found: set[str] = set()
        self._carried: dict[Secret, None] = {}
        self._echoes = Echoes()
        self._marks: dict[str, str] = {}
        self._known = 0
        self._azure_bearer = ""
        self._clean: dict[str, str] = {}

    @classmethod
    def of_environment(cls) -> Scrubber:
        """One that knows the secrets in the environment's variables."""
        scrubber = cls()
        scrubber.learn(evidence.in_environment())
        if _may_be_secret(key := os.environ.get(KEY_VARIABLE["azure"], "")):
            scrubber._azure_bearer = f"Bearer {key}"
        return scrubber

    def learn(self, secrets: Iterable[Secret], mark: str = REDACTED) -> None:
        for secret in secrets:
            # A person's address may well have a word such as `test` in it.
            is_person = mark != REDACTED and len(secret.value) >= _SHORTEST
            if secret.value in self._found or not (is_person or _may_be_secret(secret.value)):
                continue
            self._found.add(secret.value)
            if is_distinctive(secret):
                self._marks[secret.value] = mark
                self._echoes.add(secret)
                self._known += 1
                self._clean.clear()

    def learn_value(self, value: str) -> None:
        """One that stands where a recording has a mark."""
        if looks_random(value):
            self.learn([Secret(value, SecretKind.credential, "a request, where its recording is redacted")])

    def learn_headers(self, headers: dict[str, str]) -> None:
        secrets = [secret for secret in evidence.in_headers(headers) if _may_be_secret(secret.value)]
        self._carried |= dict.fromkeys(secrets)
        self.learn(secrets)

    @property
    def seen(self) -> list[Secret]:
        """The secrets that were in the traffic."""
        return [*self._carried, *self.replaced]

    def exchanges(self, exchanges: list[Exchange]) -> list[Exchange]:
        for exchange in exchanges:
            self.learn_headers(exchange.request.headers)
            self.learn_headers(exchange.response.headers)
        while True:
            known = self._known
            clean = [self._exchange(exchange) for exchange in exchanges]
            # A secret can show itself after its first echo.
            if known == self._known:
                return clean

    def request(self, request: Request) -> Request:
        self.learn_headers(request.headers)
        body = self._value(request.json)
        if request.route and isinstance(body, dict):
            body = body | self._identities(request.fields)
        url = _USER_INFO.sub(self._user_info, request.url)
        headers, content = self._headers(request.headers), self._bytes(request.content)
        if "api-key" in request.headers or request.headers.get("authorization") == self._azure_bearer:
            # That it was there tells replay which variable needs a dummy key.
            headers["api-key"] = REDACTED
        return Request(request.method, self.text(url), headers, body, content, request.connection)

    def text(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        if text not in self._clean:
            clean = self._without(text, self._spans(text))
            self._clean[text] = clean
        return self._clean[text]

    def report(self, text: str) -> str:
        """As `text`. pytest also shortens long values, and what it leaves of a key is still too much."""
        return _SHORTENED.sub(lambda part: REDACTED if self._echoes.has_part(part[0]) else part[0], self.text(text))

    def _exchange(self, exchange: Exchange) -> Exchange:
        request, response = self.request(exchange.request), self._response(exchange.response)
        return replace(exchange, request=request, response=response)

    def _response(self, response: Response) -> Response:
        if response.streamed:
            frames = self._stream(response.frames)
        elif (value := try_loads(response.body)) is not None:
            clean = self._value(value)
            frames = response.frames if clean == value else [dumps(clean)]
        else:
            frames = [self._bytes(frame) for frame in response.frames]
        close = response.close and replace(response.close, reason=self.text(response.close.reason))
        return replace(response, headers=self._headers(response.headers), frames=frames, close=close)

    def _headers(self, headers: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in headers.items() if _KEPT_HEADER.fullmatch(name)}
        return {name: re.sub(r"[^ -~]", "?", self.text(value)) for name, value in kept.items()}

    def _user_info(self, found: re.Match[str]) -> str:
        return self._hide(unquote(found[0].rpartition(":")[2]), "the password in a URL")

    def _bytes(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _spans(self, text: str) -> list[Span]:
        """In order, and none overlapping."""
        shown = evidence.in_text(text)
        for span in shown:
            self.learn([span.secret, replace(span.secret, value=unquote(span.secret.value))])
        spans: list[Span] = []
        for span in sorted([*shown, *self._echoes.find(text)], key=lambda each: (each.start, -each.end)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
                self.replaced[span.secret] = None
            elif span.end > spans[-1].end:
                spans[-1] = replace(spans[-1], end=span.end)
        return spans

    def _without(self, text: str, spans: list[Span]) -> str:
        pieces, position = [], 0
        for span in spans:
            pieces += [text[position : span.start], self._marks.get(span.secret.value, REDACTED)]
            position = span.end
        return "".join([*pieces, text[position:]])

    def _hide(self, value: str, where: str) -> str:
        if value and REDACTED not in value:
            secrets = [secret for secret in evidence.carried(value, where) if not is_placeholder(secret.value)]
            self.learn(secrets)
            self.replaced |= dict.fromkeys(secrets)
        return REDACTED

    def _value(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str):
            return self._string(value, key)
        if isinstance(value, list):
            return [self._value(each, key) for each in value]
        if not isinstance(value, dict):
            return value
        hidden = self._api_fields(value)
        clean = {name: hidden[name] if name in hidden else self._value(each, name) for name, each in value.items()}
        if value.get("logprobs") and clean.get("text") != value.get("text"):
            # They spell the text out, token by token.
            clean["logprobs"] = []
        return clean

    def _string(self, text: str, key: str) -> str:
        if key == "encrypted_content" or (text.startswith("data:") and ";base64," in text[:100]):
            return text
        if _INSTALLATION.search(key) and not is_placeholder(text):
            self.learn([secret := Secret(text, SecretKind.identity, f"the `{key}` field")])
            self.replaced[secret] = None
            return REDACTED
        name, value = read_name(key), evidence.without_scheme(text)
        has_scheme = text.startswith("Bearer ") and " " not in value and not is_placeholder(value)
        if name in (Name.credential, Name.password) and (has_scheme or looks_like(name, value)):
            return self._hide(text, f"the value of `{key}`")
        return self.text(text)

    def _api_fields(self, value: Json) -> Json:
        """The fields in which the API takes a credential or a person's identity, scrubbed."""
        hidden = self._identities(value) if "model" in value else {}
        if value.get("type") == "mcp":
            hidden |= self._mcp_fields(value)
        if secrets := dicts(value.get("domain_secrets")):
            hidden["domain_secrets"] = [
                each | {"value": self._hide(as_str(each.get("value")), "`domain_secrets`")} for each in secrets
            ]
        return hidden

    def _identities(self, body: Json) -> Json:
        hidden = {}
        for name, mark in IDENTITY_MARKS.items():
            if (identity := as_str(body.get(name))) and REDACTED not in identity:
                secret = Secret(identity, SecretKind.identity, f"the `{name}` field")
                self.learn([secret], mark)
                if not is_placeholder(identity):
                    self.replaced[secret] = None
                hidden[name] = mark
        return hidden

    def _mcp_fields(self, tool: Json) -> Json:
        hidden: Json = {}
        token = as_str(tool.get("authorization"))
        if token and not is_placeholder(token):
            hidden["authorization"] = self._hide(token, "an MCP tool's `authorization`")
        if isinstance(tool.get("headers"), dict):
            hidden["headers"] = {name: self._mcp_header(name, value) for name, value in tool["headers"].items()}
        if url := as_str(tool.get("server_url")):
            # Several hosts of MCP servers put the key in the path.
            for segment in url.partition("?")[0].split("/")[3:]:
                if len(segment) >= 20 and looks_random(segment):
                    self._hide(segment, "an MCP server's URL")
        return hidden

    def _mcp_header(self, name: str, value: Any) -> Any:
        text = as_str(value)
        is_named = any(evidence.in_headers({name.lower(): text})) or text != evidence.without_scheme(text)
        if (is_named or looks_random(text)) and not is_placeholder(evidence.without_scheme(text)):
            return self._hide(text, "an MCP tool's `headers`")
        return self._value(value)

    def _stream(self, frames: list[bytes]) -> list[bytes]:
        events = [next(iter(sse.events(frame)), None) for frame in frames]
        edited = clone(events)
        for pieces in deltas.texts_in([event for event in edited if event]):
            for piece, text in zip(pieces, self._across([piece.text for piece in pieces]), strict=True):
                piece.rewrite(text)
        clean = []
        for frame, old, event in zip(frames, events, edited, strict=True):
            new = self._value(event)
            if new != old:
                clean.append((BINARY if frame.startswith(BINARY) else b"") + sse.frame(new))
            elif old is None or re.search(rb"(?m)^(?::|id:)", frame):
                clean.append(self._bytes(frame))
            else:
                clean.append(frame)
        return clean

    def _across(self, pieces: list[str]) -> list[str]:
        """Deltas with each secret replaced in the delta where it starts."""
        whole = "".join(pieces)
        spans = self._spans(whole)
        if not spans:
            return pieces
        letters = list(whole)
        for span in spans:
            mark = self._marks.get(span.secret.value, REDACTED)
            letters[span.start : span.end] = [mark] + [""] * (span.end - span.start - 1)
        return ["".join(letters[start:end]) for start, end in pairwise([0, *accumulate(map(len, pieces))])]
