"""Whether a name is a credential's, and whether a value looks like one."""

import re
from enum import Enum, auto
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_CLASS_RUN = re.compile(r"[A-Z]+|[a-z]+|\d+")
_NO_SECRET = re.compile(r"REDACTED|^0x[0-9a-fA-F]{40}$|^(?:https?://|\.{0,2}/[a-z.]+/|~/|[A-Z]:\\)")
_PLACEHOLDER = re.compile(
    r"(?i:(?<![a-z])(?:redact\w*|dummy|fake|mock\w*|test\w*|example|sample|placeholder|your|filtered|scrubbed|sanitized"
    r"|changeme|x{3,})(?![a-z]))|\*\*\*|\.\.\.|^<.*>$|^\$[{A-Z]|^\{.*\}$|^[A-Z\d]+(?:_[A-Z\d]+)+$"
)
_PASSWORDS = {"password", "passwd", "pwd", "passphrase"}
_CREDENTIALS = {"secret", "authorization", "assertion", "credential", "credentials", "apikey", "jwt", "bearer"}
_SECRET_KEYS = {"api", "secret", "private", "access", "auth", "license", "subscription", "account", "signing", "app"}
_SECRET_KEYS |= {"encryption", "master", "admin", "client", "service", "functions"}
_OTHER_TOKENS = {"page", "next", "prev", "previous", "continuation", "cursor", "pagination", "sync", "skip", "delta"}
_OTHER_TOKENS |= {"resume", "idempotency", "request", "cancel", "start", "end", "stop", "eos", "bos", "pad"}


class Name(Enum):
    plain = auto()
    password = auto()
    credential = auto()
    in_a_url = auto()
    """Such as `key` or `code`, which are credentials in a query or a form, and data anywhere else."""


@lru_cache(4096)
def read_name(name: str) -> Name:
    """By its last words: a `secretary` or a `password_policy` is no credential."""
    before, last = ["", "", *map(str.lower, _WORD.findall(name))][-2:]
    if last in _PASSWORDS:
        return Name.password
    if last in _CREDENTIALS or (last == "key" and before in _SECRET_KEYS):
        return Name.credential
    if last.endswith("token"):
        return Name.plain if (last.removesuffix("token") or before) in _OTHER_TOKENS else Name.credential
    if last in ("sig", "signature", "auth") or (last in ("key", "code") and not before):
        return Name.in_a_url
    return Name.plain


def looks_random(value: str) -> bool:
    """Whether a machine drew part of it. Words have long runs of small letters and no digits among them."""
    for run in _RUN.findall(value):
        if run.isdigit():
            continue
        digits = sum(map(str.isdigit, run[:200]))
        changes = len(_CLASS_RUN.findall(run[:200]))
        if digits >= 5 or changes > min(len(run), 200) / 2.5:
            return True
    return bool(_UUID.search(value))


def is_placeholder(value: str) -> bool:
    return bool(_NO_SECRET.search(value)) or (bool(_PLACEHOLDER.search(value)) and not looks_random(value))


def looks_like(name: Name, value: str) -> bool:
    """Whether a value under such a name is a credential, and not a word, a sentence or a stand-in."""
    if name is Name.plain or len(value) < 6 or " " in value or is_placeholder(value):
        return False
    if looks_random(value):
        return True
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    unbroken = value.isalnum() and len(value) >= 16
    if name is Name.password:
        return mixed or unbroken or not value.replace("_", "").isalpha()
    return name is Name.credential and (unbroken or (mixed and len(value) >= 12))
