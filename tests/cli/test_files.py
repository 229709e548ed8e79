"""The commands read files as people have them, and never pass one that they did not understand."""

import json
from base64 import b64encode

import pytest
from helpers import URL, exchange

from respkit import Cassette
from respkit.traffic import Exchange, Request, Response

KEY = "sk-proj-PLANTEDq7Lm2Xv9Tr4Bw8Nz"
STREAM, WHOLE = (exchange({"stream": stream}, f"Rye. {KEY}") for stream in (True, False))


def har(sample):
    content = {"text": b64encode(sample.response.body).decode(), "encoding": "base64"}
    request = {"method": "POST", "url": URL, "headers": [], "postData": {"text": sample.request.body.decode()}}
    response = {"status": 200, "content": content, "headers": [{"name": "Content-Encoding", "value": "br"}]}
    return json.dumps({"log": {"version": "1.2", "entries": [{"request": request, "response": response}]}})


SAVED = {
    "body.json": WHOLE.response.body.decode(),
    "stream.sse": STREAM.response.body.decode(),
    "curl.sse": "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200\r\nserver: x\r\n\r\n" + STREAM.response.body.decode(),
    "browser.har": har(STREAM),
    "ours.json": Cassette([STREAM]).encode().decode(),
    "theirs.yaml": Cassette([STREAM])
    .encode(".yaml")
    .decode()
    .replace("      content-type:", "      ? !!python/object/new:multidict._multidict.istr [Content-Type]\n      :"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", SAVED)
def test_each_format_is_shown_and_checked(tmp_path, cli, name, encoding):
    (tmp_path / name).write_bytes(SAVED[name].encode(encoding))
    assert "assistant    Rye. REDACTED" in cli("show", tmp_path / name).output
    result = cli("check", tmp_path)
    assert (result.exit_code, "A credential is in the file" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yml", "http_interactions: []\nrecorded_with: VCR 6", "Ruby's VCR"),
        ("a.yaml", "version: 2\ninteractions:\n- id: 0\n  request: {url: x}", "go-vcr"),
        ("a.json", '{"request": {"url": "/"}, "response": {"status": 200}}', "WireMock"),
        ("a.sse", "data: not JSON\n\n", "no event"),
        ("a.json", '{"model": "gpt-5", "input": "cut sh', "not JSON"),
    ],
)
def test_what_is_not_understood_is_named_and_never_clean(tmp_path, cli, name, text, cause):
    Cassette([exchange({}, "Hi")]).save(tmp_path / "good.json")
    (tmp_path / name).write_text(text)
    result = cli("check", tmp_path)
    assert (result.exit_code, cause in result.output) == (2, True)
    assert "damaged" not in result.output and "checkout" not in result.output


def test_secrets_are_grouped_and_credentials_come_first(tmp_path, cli):
    for number in range(9):
        headers = {
            "openai-organization": "acme-q7lm2x",
            "set-cookie": "s=q7Lm2Xv9Tr4Bw8Nz",
            "x-ratelimit-key": "gpt-5-0001",
        }
        request = Request(
            "GET", URL + "/resp_1", {"authorization": f"Bearer {KEY}" if number == 7 else "Bearer dummy-key"}
        )
        (tmp_path / f"{number}.yaml").write_bytes(Cassette([Exchange(request, Response(200, headers))]).encode(".yaml"))
    (tmp_path / "package.json").write_text("{}")
    lines = cli("check", tmp_path).output.splitlines()
    assert [line.split()[4] for line in lines if line.startswith("error")] == [
        "authorization",
        "set-cookie",
        "openai-organization",
    ]
    assert lines[3].endswith("7.yaml") and lines[-2].endswith("package.json")


def test_a_retrieve_in_between_loses_no_finding(path, cli):
    first = exchange({"instructions": "Be brief.", "input": "Hi", "stream": False}, "Hi")
    retrieved = Exchange(Request("GET", f"{URL}/{first.turn.id}"), first.response)
    Cassette(
        [first, retrieved, exchange({"input": "More", "previous_response_id": first.turn.id}, "Yes", number=2)]
    ).save(path)
    assert "instructions-not-carried" in cli("check", path).output
