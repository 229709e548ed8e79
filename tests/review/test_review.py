import copy
import json
import subprocess
from pathlib import Path

import pytest
from helpers import exchange, tool_loop
from hypothesis import given, settings
from hypothesis import strategies as st
from odd_values import anything, mutate

from respkit import Cassette, parse, run_view
from respkit.review.conversation import conversation
from respkit.review.diff import diff
from respkit.review.transcript import transcript
from respkit.script import call, error, text
from respkit.traffic import Exchange, Request, Response
from respkit.traffic.sameness import same


def changed_lines(change, turns=5):
    before, after = tool_loop(turns), tool_loop(turns)
    change([each.request.json for each in after])
    return [line for line in diff(transcript(before), transcript(after)) if line[0] != " "]


def test_new_ids_blobs_and_wording_change_no_line():
    assert transcript(tool_loop(4, seed=1)) == transcript(tool_loop(4, seed=2))


def test_the_models_text_and_ids_are_named_wherever_they_go_back():
    def chained(seed):
        first = exchange({"input": "Hi"}, said := f"Some answer, number {seed}.", number=seed)
        return transcript(
            [first, exchange({"input": f"Rate this: {said}", "previous_response_id": first.turn.id}, "5")]
        )

    assert chained(1) == chained(2)
    assert "Rate this: <text of response 1, output 0>" in chained(1)


@pytest.mark.parametrize(
    "requests", [slice(1, None), slice(1, 2), slice(3, 4)], ids=["all", "the first", "a later one"]
)
def test_dropping_one_id_is_at_most_three_lines(requests):
    lines = changed_lines(lambda bodies: [body["input"][2].pop("id") for body in bodies[requests]])
    assert len(lines) <= 3
    assert any("id DROPPED" in line for line in lines)


@pytest.mark.parametrize("turns", [2, 5])
@pytest.mark.parametrize("requests", [slice(None), slice(0, 1), slice(1, 2)], ids=["all", "the first", "the second"])
def test_changing_include_is_at_most_three_lines(requests, turns):
    lines = changed_lines(lambda bodies: [body.pop("include") for body in bodies[requests]], turns)
    assert len(lines) <= 3
    assert any("include: (unset)" in line for line in lines)


def test_dropped_reasoning_is_in_plain_view():
    assert "+     -    reasoning from response 1, output 0 NOT SENT" in changed_lines(
        lambda bodies: bodies[1]["input"].pop(1), 2
    )


@settings(max_examples=500)
@given(st.integers(0, 2), st.lists(st.integers(0, 9), min_size=1, max_size=5), anything)
def test_any_change_to_a_request_shows(which, steps, value):
    before, after = tool_loop(3), tool_loop(3)
    mutate(after[which].request.json, steps, value)
    assert (transcript(before) == transcript(after)) == same(before[which].request.json, after[which].request.json)


def test_size_grows_in_line_with_the_turns():
    assert len(transcript(tool_loop(200))) < 11 * len(transcript(tool_loop(20)))


def test_an_image_shows_as_a_size_and_a_hash():
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 10**6}
    written = transcript([exchange({"input": [{"role": "user", "content": [image]}]}, "Hi")])
    assert "<image/png, 1,000,022 bytes, sha256 " in written
    assert len(written) < 600


def test_each_corpus_conversation_can_be_written(conversations):
    for rows in conversations:
        exchanges = [row["exchange"] for row in rows]
        assert transcript(exchanges).count("  POST /") == sum(row["method"] == "POST" for row in rows)
        assert sum(speaker == "end" for speaker, _ in conversation(exchanges)) == len(rows)


NASTY = "\x1b[2J\x9b\u202e[red]x[/red] ```\n::error::<img>\r"


def test_recorded_text_stays_text(tmp_path, cli):
    Cassette([exchange({"input": "Hi"}, "Hi")]).save(old := tmp_path / "old.json")
    Cassette([exchange({"input": NASTY, NASTY: 1, "include": [NASTY]}, NASTY, call(NASTY))]).save(
        new := tmp_path / "new.json"
    )
    commands = [
        ["show", new],
        ["show", new, "--run"],
        ["show", new, "--json"],
        ["check", new],
        ["check", new, "--github"],
    ]
    for command in [*commands, ["diff", old, new, "--wording"], ["diff", old, new, "--markdown"]]:
        output = cli(*command).stdout_bytes.decode()
        assert "[red]x[/red]" in output
        assert not set(output) & set("\x1b\x9b\u202e\r")
        assert "\n::error::<img>" not in output
    assert "\n````diff\n" in output


def test_show_reads_a_raw_stream_as_an_editor_saves_it(tmp_path, cli):
    (file := tmp_path / "a.sse").write_bytes(exchange({}, "Hello there").response.body.replace(b"\n", b"\r\n").rstrip())
    assert "assistant    Hello there\n  end          stop, 20 tokens in and 10 out" in cli("show", file).output
    assert cli("show", tmp_path / "missing.json").exit_code == 2


def test_diff_compares_meaning(tmp_path, cli):
    for name, exchanges in {"a": tool_loop(2, 1), "b": tool_loop(2, 2), "c": tool_loop(2, 1, "35 C")}.items():
        Cassette(exchanges).save(tmp_path / name / "test.json")
    assert cli("diff", tmp_path / "a", tmp_path / "b").exit_code == 0
    assert "Wording 2" in cli("diff", tmp_path / "a", tmp_path / "b", "--wording").output
    result = cli("diff", tmp_path / "a/test.json", tmp_path / "c/test.json", "--json")
    assert result.exit_code == 1
    assert [line[0] for line in json.loads(result.output).popitem()[1]] == [" ", " ", "-", "+"]
    assert cli("diff", tmp_path / "a").exit_code == 2


def test_diff_against_a_git_ref(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("same", "changed", "gone"):
        Cassette(tool_loop(2)).save(f"{name}.json")
    Path("approved.snap").write_text(transcript(tool_loop(2)))
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)
    Cassette(tool_loop(2, seed=5)).save("same.json")
    Cassette(tool_loop(2, result="35 C")).save("changed.json")
    Cassette([exchange({"model": "other", "input": "Something else"}, text("Yes"))]).save("new.json")
    Path("approved.snap").write_text(transcript(tool_loop(3)))
    Path("gone.json").unlink()
    Path("package.json").write_text("{}")
    assert set(json.loads(cli("diff", "--base", "HEAD", "--json").output)) == {
        "approved.snap",
        "changed.json",
        "gone.json",
        "new.json",
    }
    assert cli("diff", "--base", "HEAD", "changed.json", "--markdown").output.startswith(
        "#### ` changed.json `\n\n```diff\n"
    )
    assert cli("diff", "--base", "nothing").exit_code == 2
    Cassette(tool_loop(2, result="9 C")).save("edited.json")
    assert "edited.json\n  renamed from gone.json" in cli("diff", "--base", "HEAD").output


def result(call_id, output, **more):
    return {"type": "function_call_output", "call_id": call_id, "output": output, **more}


def run_with(*results):
    first = exchange(
        {}, text("One moment.", phase="commentary"), call("a") | {"call_id": "A"}, call("b") | {"call_id": "B"}
    )
    return run_view(
        [first, exchange({"input": list(results), "previous_response_id": first.turn.id}, "Done.", number=2)]
    )


def outline(view):
    return [(item["type"], item.get("call_id") or item["id"]) for item in view["output"]]


def test_a_run_is_each_call_with_its_result_then_the_message():
    view = run_with(result("B", "2"), result("A", "1"), result("X", "alone"))
    pairs = [(kind, name) for name in "AB" for kind in ("function_call", "function_call_output")]
    assert outline(view) == [*pairs, ("function_call_output", "X"), ("message", "msg_resp_scripted_2")]
    turn = parse(Response.of(view, stream=True).body)
    assert ([c.output for c in turn.function_calls], turn.text, turn.stop_reason) == (["1", "2"], "Done.", "stop")
    assert turn.usage.output == 20


def test_a_history_that_is_sent_whole_gives_each_pair_once():
    assert [kind for kind, _ in outline(run_view(tool_loop(4)))] == ["function_call", "function_call_output"] * 3 + [
        "message"
    ]


def test_only_finished_results_appear():
    view = run_with(result("A", "secret", status="redacted"), result("B", "2", status="completed"))
    assert [item["output"] for item in view["output"] if "output" in item] == ["2"]


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ('{"version": 9, "model_observation": {"a": [1]}, "safe_summary": "no"}', '{"a":[1]}'),
        ('{"model_observation": "", "safe_summary": "no"}', ""),
        ('{"model_observation": false}', "false"),
        ('{"safe_summary": "short", "raw": "hidden"}', "short"),
        ('{"temperature": 21}', '{"temperature": 21}'),
        ("plain", "plain"),
    ],
)
def test_an_envelope_never_shows(output, shown):
    assert run_with(result("A", output))["output"][1]["output"] == shown


def test_a_failed_or_cancelled_run_keeps_its_status_and_error():
    first = tool_loop(2)[0]
    request = Request("POST", first.request.url, json={})
    cancelled = Response.of(copy.deepcopy(first.result) | {"id": "resp_2", "status": "cancelled", "output": []})
    endings = [
        exchange({}, "Hi", quirks=["response_failed"]),
        Exchange(request, cancelled),
        Exchange(request, error(400, "No.")(request, 2)),
    ]
    views = [run_view([first, ending]) for ending in endings]
    assert [view["status"] for view in views] == ["failed", "cancelled", "failed"]
    assert (views[0]["error"]["code"], views[1]["error"], views[2]["error"]["message"]) == ("server_error", None, "No.")


def test_a_stale_previous_response_id_shows_and_polls_do_not():
    def chain(last, polls):
        waiting = Response.of({"id": "resp_scripted_3", "status": "queued"})
        poll = Exchange(Request("GET", "https://api.openai.com/v1/responses/resp_scripted_3"), waiting)
        bodies = [{}, {"previous_response_id": "resp_scripted_1"}, {"previous_response_id": f"resp_scripted_{last}"}]
        return transcript([exchange(body, "Hi", number=n) for n, body in enumerate(bodies, 1)] + [poll] * polls)

    assert chain(2, 1) == chain(2, 5)
    assert diff(chain(2, 0), chain(1, 0))[-1] == '+   previous_response_id: "<id of response 1>"'
