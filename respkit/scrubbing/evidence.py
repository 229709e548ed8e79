"""Where secrets show themselves: in headers, the environment, named fields and text."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

from respkit.protocol.models import KEY_VARIABLE
from respkit.scrubbing.looks import Name, is_placeholder, looks_like, looks_random, read_name


class SecretKind(IntEnum):
    """The worst first."""

    credential = 0
    cookie = 1
    identity = 2


@dataclass(frozen=True)
class Secret:
    value: str
    kind: SecretKind
    where: str


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    secret: Secret


_KEY_HEADERS = ("authorization", "proxy-authorization", "api-key", "x-api-key")
_IDENTITY_HEADERS = ("openai-organization", "openai-project", "chatgpt-account-id", "anthropic-organization-id")
_PUBLIC_HEADER = re.compile(r"ratelimit|rate-limit|idempotency|cache|websocket|surrogate|partition")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Key|ApiKey) +", re.I)

# The makers publish these prefixes so that scanners can find their keys.
_SHAPES = re.compile(
    r"(?:sk-|sk_live_|sk_test_|rk_live_|ek_|whsec_|xai-|gsk_|hf_|pplx-|tvly-|glpat-|npm_|pypi-|lsv2_|xox[abeprs]-"
    r"|gh[oprsu]_|github_pat_|AIza|ya29\.|GOCSPX-|org-)[\w-]{20,400}(?![\w-])"
    r"|A[KS]IA[A-Z2-7]{16}(?!\w)"
    r"|eyJ[\w-]{8,2000}\.eyJ[\w-]{4,8000}\.[\w-]{8,2000}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]{40,8000}-----END [A-Z ]*PRIVATE KEY-----"
    r"|Bearer(?: |%20)(?P<bearer>[\w.~+/=-]{16,8000})"
    r"|hooks\.slack\.com/services/\w+/\w+/(?P<hook>\w{20,100})",
    re.A,
)
_STARTS_A_WORD = re.compile(r"(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-f]{4})", re.A)
_USER_INFO = re.compile(r"://(?:(?P<user>[^\s/:@\"'\\]{0,200}):)?(?P<value>[^\s/@\"'\\]{4,400})@")
# JSON at any depth of escaping, Python's repr, a query, a form, a multipart field, a header or a line of .env.
_ASSIGNED = re.compile(
    r"""(?:"\r\n\r\n|\\{0,7}["']? ?[:=] ?)(?P<quote>\\{0,7}["'])?(?:(?:Bearer|Basic|Token) )?"""
    r"""(?P<value>(?(quote)[^\s"'\\]{6,4096}(?=["'\\])|[^\s"'\\&,;<>()\[\]{}`]{6,4096}))"""
)
_NAME_ENDING = re.compile(
    r"(?:token|secret|passw(?:or)?d|pwd|passphrase|key|auth(?:orization)?|assertion|credentials?|sig(?:nature)?|code|jwt)"
    r"""(?=\\{0,7}["']? ?[:=]|"\r\n)""",
    re.I,
)
_NAME = re.compile(r"[\w-]*$", re.A)
_CODE = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|\D*")


def in_headers(headers: dict[str, str]) -> Iterator[Secret]:
    for name, value in headers.items():
        where = f"the {name} header"
        if name in ("cookie", "set-cookie"):
            pattern = r"(?:^|, )[^=;, ]+=([^;,]+)" if name == "set-cookie" else r"=([^;]+)"
            yield from (Secret(each, SecretKind.cookie, where) for each in re.findall(pattern, value) or [value])
        elif name in _IDENTITY_HEADERS:
            yield Secret(value, SecretKind.identity, where)
        elif name in _KEY_HEADERS or _is_own_key_header(name, without_scheme(value)):
            yield from carried(value, where)


def _is_own_key_header(name: str, value: str) -> bool:
    named = name.endswith("-key") or read_name(name) is not Name.plain
    return named and not _PUBLIC_HEADER.search(name) and looks_like(Name.credential, value)


def carried(value: str, where: str) -> Iterator[Secret]:
    """A value that a request gave as its credential."""
    yield Secret(without_scheme(value), SecretKind.credential, where)
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = b64decode(without_scheme(value)).decode().partition(":")
            yield Secret(password or user, SecretKind.credential, where)


def without_scheme(value: str) -> str:
    scheme = _SCHEME.match(value)
    return value[scheme.end() :] if scheme else value


def in_environment() -> Iterator[Secret]:
    for variable, value in os.environ.copy().items():
        name = Name.credential if variable.endswith("_KEY") else read_name(variable)
        # The shell keeps the current folder in PWD.
        is_named = name in (Name.credential, Name.password) and not variable.endswith("PWD")
        if variable in KEY_VARIABLE.values() or (is_named and looks_like(name, value)):
            yield Secret(value.strip(), SecretKind.credential, f"the value of ${variable}")


def in_text(text: str) -> list[Span]:
    return [*_shaped(text), *_in_user_info(text), *_assigned(text)]


def _span(found: re.Match[str], group: str | int, where: str, kind: SecretKind = SecretKind.credential) -> Span:
    return Span(found.start(group), found.end(group), Secret(found[group], kind, where))


def _shaped(text: str) -> Iterator[Span]:
    for found in _SHAPES.finditer(text):
        value = found[found.lastgroup or 0]
        if not _STARTS_A_WORD.match(text, found.start()) or is_placeholder(value) or "EXAMPLE" in value:
            continue
        if value.startswith("org-"):
            if value[4:].isalnum() and not value.islower() and not value[4:].isupper() and looks_random(value):
                yield _span(found, 0, "text in the shape of an organization id", SecretKind.identity)
        elif looks_random(value) or value.startswith(("AKIA", "ASIA", "-----")):
            yield _span(found, found.lastgroup or 0, "text in the shape of a key or token")


def _in_user_info(text: str) -> Iterator[Span]:
    for found in _USER_INFO.finditer(text):
        if looks_like(Name.in_a_url if found["user"] is None else Name.password, found["value"]):
            yield _span(found, "value", "the password in a URL")


def _assigned(text: str) -> Iterator[Span]:
    position = 0
    while ending := _NAME_ENDING.search(text, position):
        position = ending.end()
        found = _ASSIGNED.match(text, position)
        named = found and _NAME.search(text, max(position - 60, 0), position)
        if not found or not named:
            continue
        name, value = read_name(named[0]), found["value"]
        in_query = text[position] == "=" and text[named.start() - 1 : named.start()] in ("", "?", "&")
        if name is Name.in_a_url and not in_query:
            continue
        is_code = not found["quote"] and not in_query and _CODE.fullmatch(value) and not looks_random(value)
        if looks_like(name, value) and not is_code and not text.startswith("(", found.end()):
            yield _span(found, "value", f"the value of `{named[0]}`")
            position = found.end()
