"""Where requests go, and the headers that say who sends them."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import httpx

from respkit.protocol.models import KEY_VARIABLE, OPENAI_URL, is_loopback, key_header, origin_of
from respkit.protocol.values import Json, as_dict


class Endpoint:
    """What is not given is read from the environment variables that the openai SDK reads."""

    def __init__(
        self,
        base_url: str | None,
        api_key: str | None,
        organization: str | None,
        project: str | None,
        headers: Mapping[str, str],
    ) -> None:
        self._url = httpx.URL(base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        self.origin = origin_of(str(self._url))
        if self.origin == "azure" and self._url.path == "/":
            self._url = self._url.copy_with(path="/openai/v1")
        self._key = self._read_key(api_key)
        own = {
            "user-agent": _user_agent(),
            "openai-organization": organization or os.environ.get("OPENAI_ORG_ID"),
            "openai-project": project or os.environ.get("OPENAI_PROJECT_ID"),
        }
        self._headers = {name: value for name, value in own.items() if value} | key_header(self.origin, self._key)
        self._headers |= _custom_headers() | {name.lower(): value for name, value in headers.items()}

    def url(self, path: str) -> httpx.URL:
        return self._url.copy_with(path=f"{self._url.path.rstrip('/')}/responses{path}")

    def headers(self, body: Json | None) -> dict[str, str]:
        if as_dict(as_dict(body).get("multi_agent")).get("enabled"):
            return {"openai-beta": "responses_multi_agent=v1"} | self._headers
        return self._headers

    def hide_key(self, text: str) -> str:
        return text.replace(self._key, "REDACTED") if len(self._key) >= 8 else text

    def _read_key(self, given: str | None) -> str:
        variable = KEY_VARIABLE["azure" if self.origin == "azure" else "openai"]
        key = (given or os.environ.get(variable, "")).strip()
        if not key and not is_loopback(self._url.host):
            raise ValueError(f"There is no API key. Set {variable} or pass `api_key`.")
        if not (key.isascii() and key.isprintable()):
            raise ValueError(f"The API key has a character that no header can hold. Check {variable}.")
        return key


def _custom_headers() -> dict[str, str]:
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


@cache
def _user_agent() -> str:
    try:
        return f"respkit/Python {version('respkit')}"
    except PackageNotFoundError:
        return "respkit/Python"
