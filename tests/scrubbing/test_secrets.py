import gzip
import json
import os
import urllib.parse

import httpx
import openai
import pytest
from agent import ask
from helpers import URL, exchange, fixed, stream

from respkit import Cassette, Parser, ReplayError, use_cassette
from respkit.script import answer, call, reasoning
from respkit.scrubbing import Scrubber
from respkit.traffic import Exchange, Request, Response

SECRETS = {
    "key": "PLANTEDkey0123456789abcdef",
    "cookie": "PLANTEDcookie0123456789",
    "second cookie": "PLANTEDcrumb0123456789",
    "set cookie": "PLANTEDsession0123456789",
    "organization": "org-PLANTED1",
    "project": "proj_PLANTED2",
    "mcp": "PLANTEDmcp0123456789ab",
    "mcp header": "PLANTEDheader/0123456789+",
    "mcp url": "PLANTEDquery0123456789",
    "url": "PLANTEDurl0123456789ab",
    "user": "PLANTED-person@example.com",
    "token": "PLANTEDoauth0123456789",
    "stray key": "sk-proj-PLANTED0123456789abcdefghij",
    "stray organization": "org-PLANTED0123456789abcdef",
}
ALL = " ".join(SECRETS.values())


def send(url):
    mcp = {
        "type": "mcp",
        "server_url": f"https://mcp.invalid/sse?api_key={SECRETS['mcp url']}",
        "authorization": SECRETS["mcp"],
        "headers": {"X-Custom": f"Bearer {SECRETS['mcp header']}"},
    }
    headers = {
        "authorization": f"Bearer {SECRETS['key']}",
        "cookie": f"a={SECRETS['cookie']}; b={SECRETS['second cookie']}",
        "OpenAI-Organization": SECRETS["organization"],
        "OpenAI-Project": SECRETS["project"],
    }
    token = json.dumps({"access_token": SECRETS["token"]})
    body = {"model": "gpt-5", "stream": True, "tools": [mcp], "user": SECRETS["user"], "safety_identifier": "PLANTED"}
    return httpx.post(
        f"{url}/responses?key={SECRETS['url']}", json=body | {"input": f"{token} {SECRETS['key']}"}, headers=headers
    )


def echo(request, number):
    response = answer(reasoning(ALL), ALL, call("f", note=ALL), quirks=["tiny_deltas"])(request, number)
    response.headers |= {"set-cookie": f"s={SECRETS['set cookie']}; Path=/", "x-request-id": SECRETS["key"]}
    response.frames.insert(0, f": {SECRETS['key']}\n\n".encode())
    return response


def test_no_echo_reaches_the_file_and_the_request_still_matches(path, upstream):
    upstream.script(echo, fixed({"error": {"message": ALL}, "access_token": SECRETS["token"]}, 401))
    with use_cassette(path, record="all"):
        assert SECRETS["key"] in send(upstream.url).text
        send(upstream.url)
    assert "PLANTED" not in path.read_text()
    with use_cassette(path):
        heard = "".join(delta.text for delta in Parser().feed(send(upstream.url).content) if delta.kind == "text")
        send(upstream.url)
    assert heard == " ".join(value if name == "user" else "REDACTED" for name, value in SECRETS.items())


def test_blobs_schemas_and_short_keys_are_never_altered(path):
    schema = {
        "properties": {"user": {"default": "ann"}, "authorization": {"type": "string"}},
        "user": "x",
        "api_key": "y",
    }
    blob = "gAAAA sk-Abcdefghij0123456789abcdefghij"
    sample = exchange(
        {"input": "a test of sk-learn-and-other-libraries", "tools": [{"parameters": schema}]}, reasoning(blob=blob)
    )
    sample.request.headers["authorization"] = "Bearer test"
    Cassette([sample]).save(path)
    (loaded,) = Cassette.load(path).exchanges
    assert (loaded.request.json, loaded.response.body, loaded.request.headers) == (
        sample.request.json,
        sample.response.body,
        {},
    )


def test_no_secret_is_in_a_snapshot_a_report_or_a_saved_case(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRETS["key"])
    monkeypatch.setenv("OPENAI_ORG_ID", SECRETS["organization"])
    monkeypatch.setenv("OPENAI_PROJECT_ID", SECRETS["project"])
    project.upstream.script(answer(f"Your key is {SECRETS['key']}"))
    project.write("""
        def leak(key):
            events = list(OpenAI().responses.create(model="gpt-5", input=f"{key} {BUG}", stream=True))
            {"response.completed": 1}[events[-1].type if events[-1].type == "response.completed" else key]

        @pytest.mark.respkit
        def test_leaky():
            key = os.environ["OPENAI_API_KEY"]
            print(key)
            leak(key)
            assert BUG != "fail", key
    """)
    reports = [project.record(), project.run("--respkit-fuzz", "--respkit-quirks=no_terminal", "--respkit-save=saved")]
    for bug in ("differ", "fail"):
        monkeypatch.setenv("BUG", bug)
        reports += [project.run("--showlocals")]
    reports += [project.record(mode="all")]
    assert [report.ret for report in reports] == [0, 1, 1, 1, 1]
    assert len(project.files()) == 4
    assert "PLANTED" not in "".join(report.text for report in reports) + str(project.files())


@pytest.mark.parametrize("command", ["show", "check", "diff"])
def test_commands_find_secrets_in_old_cassettes_and_print_none(tmp_path, cli, command):
    sample = exchange({"input": SECRETS["key"]}, SECRETS["stray key"], url=URL)
    sample.request.headers["authorization"] = f"Bearer {SECRETS['key']}"
    (old := tmp_path / "old.yaml").write_bytes(Cassette([sample]).encode(".yaml"))
    Cassette([exchange({}, "Hi")]).save(clean := tmp_path / "clean.json")
    result = cli(command, old, *([clean] if command == "diff" else []))
    assert "PLANTED" not in result.output
    assert ("secret at the authorization header" if command == "check" else "REDACTED") in result.output
    assert cli("check", clean).exit_code == 0


def test_an_identity_is_off_the_disk_but_back_on_replay(path, upstream):
    upstream.script(answer(call("get_weather", city=SECRETS["user"])), answer("Done"))
    for record in ("all", "none"):
        with use_cassette(path, record=record) as session:
            ask(client=openai.OpenAI(base_url=upstream.url), user=SECRETS["user"])
        assert session.turns[0].function_calls[0].arguments == {"city": SECRETS["user"]}
    assert "PLANTED" not in path.read_text()


def test_a_secret_that_only_a_response_showed_still_matches(path, upstream):
    upstream.script(fixed({"output": []}, openai_organization="PLANTED-robotics-inc"))
    for record in ("all", "none"):
        with use_cassette(path, record=record):
            httpx.post(f"{upstream.url}/responses", json={"input": "I work at PLANTED-robotics-inc, in Paris."})
    assert "PLANTED" not in path.read_text()


def test_odd_bodies_are_scrubbed_too(path):
    key = SECRETS["key"]
    headers = {"authorization": f"Bearer {key}"}
    lax = b'{"input": "\\ud83d", "x": NaN, '
    lax += b'"extra": {"Authorization": "Bearer PLANTED", "aws_secret_access_key": "PLANTED/k7MDENG"}}'
    chat = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in (key[:9], key[9:])]
    bodies = [b"\n\n" + exchange({}, key, quirks=["tiny_deltas"]).response.body, stream(*chat)]
    exchanges = [
        Exchange(Request.from_wire("POST", URL, headers, lax), Response.from_body(200, {}, body)) for body in bodies
    ]
    Cassette(exchanges).save(path)
    assert "PLANTED" not in path.read_text()
    assert "".join(delta.text for delta in Parser().feed(Cassette.load(path).exchanges[0].response.body)) == "REDACTED"


TOKEN = "PLANTEDq7Lm2Xv9Tr4Bw8Nz"
IN_TEXT = [
    json.dumps({"out": json.dumps({"refreshToken": TOKEN})}),
    repr({"client_secret": TOKEN}),
    '{"password": "PLANTED!"}',
    f"export SERVICE_API_KEY={TOKEN}",
    f"x-auth-token: {TOKEN}",
    f"curl -H 'Authorization: Bearer {TOKEN}'",
    f"https://cdn.example.com/a.png?sv=1&sig={TOKEN}",
    "redis://:PLANTED1@cache:6379",
    f"line\\nghp_{TOKEN}",
    urllib.parse.quote(f"key is sk-ant-{TOKEN}"),
    "AKIAPLANTEDQ7LM2XV4T",
    f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.{TOKEN}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{TOKEN * 3}\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    '{"secretary": "q7Lm2Xv9Tr4Bw8Nz", "password_policy": "strict2024", "password": "required"}',
    '{"next_page_token": "q7Lm2Xv9Tr4Bw8Nz", "key": "q7Lm2Xv9Tr4Bw8Nz", "code": "q7Lm2Xv9Tr4Bw8Nz"}',
    '{"id": "proj_01HV3K8ZJ4Q9X7M2N5P6R8T0WY", "token": "0x52908400098527886E0F7030069857D2E4169EE7"}',
    'client = OpenAI(api_key=settings.openai_key2); token = fetch_token_v2(); api_key="YOUR_API_KEY_1"',
    "postgres://user:password@localhost/db and Bearer <your-token-here> and sk-xxxxxxxxxxxxxxxxxxxxxxxx",
    "The secret: internationalization. See the org-chart-for-the-new-team and task-q7Lm2Xv9Tr4Bw8Nzq7Lm2X.",
]


@pytest.mark.parametrize("text", IN_TEXT)
def test_a_secret_in_text_is_scrubbed_wherever_that_text_is(path, text):
    Cassette([exchange({"input": text}, text, call("f", note=text), quirks=["tiny_deltas"])]).save(path)
    (loaded,) = Cassette.load(path).exchanges
    assert "PLANTED" not in path.read_text() + "".join(delta.text for delta in Parser().feed(loaded.response.body))
    with use_cassette(path):
        httpx.post(URL, json={"model": "gpt-5", "stream": True, "input": text})


@pytest.mark.parametrize("text", ORDINARY)
def test_words_ids_and_placeholders_are_data(text):
    sample = exchange({"input": text, "metadata": json.loads(text) if text[0] == "{" else {}}, text)
    assert Scrubber().exchanges([sample]) == [sample]


def test_forms_compression_and_the_environment(path, upstream, monkeypatch):
    def send(note="same"):
        body = json.dumps({"model": "gpt-5", "input": f"{note} {os.environ['WAREHOUSE_PASSWORD']}"}).encode()
        httpx.post(f"{upstream.url}/responses", content=gzip.compress(body), headers={"content-encoding": "gzip"})
        httpx.post(f"{upstream.url}/login", data={"user": "ann", "password": "PLANTED&1"})
        httpx.post(f"{upstream.url}/files", data={"api_key": TOKEN}, files={"file": b"\xff"})

    upstream.script(fixed({"output": [], "session": {"token": TOKEN[::-1] + "PLANTED"}}))
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "PLANTED-7-stones")
    with use_cassette(path, record="all"):
        send()
    stored = Cassette.load(path).exchanges
    assert b"PLANTED" not in b"".join(each.request.body + each.response.body for each in stored)
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "unset")
    with use_cassette(path):
        send()
    with pytest.raises(ReplayError, match="other unset"), use_cassette(path):
        send("other")


def test_each_of_many_cookies_is_found():
    cookies = [f"PLANTED{number:05}q7Lm2Xv9Tr4B" for number in range(300)]
    exchanges = [
        Exchange(Request("GET", URL, {"cookie": f"a={each}"}), Response.of({"seen": each})) for each in cookies
    ]
    assert all(each.response.body == b'{"seen":"REDACTED"}' for each in Scrubber().exchanges(exchanges))


def test_no_model_text_or_argument_of_the_corpus_is_altered(conversations):
    for rows in conversations:
        exchanges = [row["exchange"] for row in rows]
        for before, after in zip(exchanges, Scrubber().exchanges(exchanges), strict=True):
            assert after.turn.items == before.turn.items, rows[0]["source"]
            assert after.request.fields.get("input") == before.request.fields.get("input"), rows[0]["source"]


def test_the_key_is_in_no_report_and_recording_says_what_it_scrubbed(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "PLANTED" + "q7Lm2Xv9" * 40)
    project.write("""
        pytestmark = pytest.mark.respkit

        def test_prints():
            print(ask(os.environ["OPENAI_API_KEY"]), os.environ["OPENAI_API_KEY"])

        def test_has_it_in_a_variable():
            key = os.environ["OPENAI_API_KEY"]
            assert key == ""
    """)
    result = project.record("--showlocals", "--junitxml=out.xml", "-ojunit_logging=all")
    result.assert_outcomes(passed=1, failed=1)
    assert "q7Lm2Xv9" not in result.text + (project.root / "out.xml").read_text()
    assert "test_prints: scrubbed from the recording: the value of $OPENAI_API_KEY" in result.text
