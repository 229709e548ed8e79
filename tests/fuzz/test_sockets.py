import re
import shutil

import socket_agent

from respkit.catalogue import in_force
from respkit.quirks import Over

SCRIPT = """
    from respkit import AsyncClient, Client
    from respkit.script import answer, call, reasoning
    from socket_agent import Agent, refund

    SAID = "The money is on its way."

    @pytest.fixture(autouse=True)
    def scripted(respkit_session):
        respkit_session.script(answer(reasoning(), call("refund", order="DE-2041-7788")), answer(SAID))
"""
FUZZ = "--respkit-fuzz", "--respkit-examples=0", "--tb=short"


def fuzz(project, source, *flags):
    shutil.copy(socket_agent.__file__, project.root)
    project.write(SCRIPT + source)
    result = project.run(*FUZZ, *flags)
    assert "not fuzzed" not in result.text
    return result


def test_each_planted_bug_is_caught_by_its_quirk_and_the_careful_agent_by_none(project):
    source = """
    @pytest.mark.parametrize("bug", [None, *BUGS])
    def test_agent(bug):
        assert Agent(bug).run("Refund it.") == SAID
    """.replace("BUGS", repr(list(socket_agent.BUGS)))
    names = [quirk.name for quirk in in_force().select("all") if quirk.over not in (Over.anything, Over.http)]
    result = fuzz(project, source, f"--respkit-quirks=stall,http_429,{','.join(names)}")
    result.assert_outcomes(passed=1, failed=len(socket_agent.BUGS))
    entries = re.findall(r"^  \S.* under (.+) \(\d+ tests?\)\n((?:    .*\n)+)", result.text, re.M)
    for bug, quirk in socket_agent.BUGS.items():
        assert any(quirk in quirks and f"[{bug}]" in tests for quirks, tests in entries), bug


def test_the_reference_client_survives_each_quirk_on_a_socket(project):
    source = """
    import asyncio

    def refund(order: str):
        return "Done"

    async def run_async():
        async with AsyncClient("gpt-5", websocket=True) as client:
            return await client.run("Refund it.", [refund])

    def test_sync():
        with Client("gpt-5", websocket=True) as client:
            assert client.run("Refund it.", [refund])[-1].answer == SAID

    def test_async():
        assert asyncio.run(run_async())[-1].answer == SAID
    """
    result = fuzz(project, source, "--respkit-profile=all")
    result.assert_outcomes(passed=2)
    assert "undecided" not in result.text


def test_the_sdks_silent_end_and_a_missing_deadline_are_found_unaided(project):
    source = """
    import asyncio

    def deltas(event):
        if event.type in ("error", "response.failed"):
            raise NoAnswer(event.type)
        return [event.delta] if event.type == "response.output_text.delta" else []

    async def say(seconds):
        async with AsyncOpenAI().responses.connect() as connection:
            await connection.response.create(model="gpt-5", input="Hi")
            return await asyncio.wait_for(collect(connection), seconds)

    async def collect(connection):
        said = []
        async for event in connection:
            said += deltas(event)
            if event.type in ("response.completed", "response.incomplete"):
                break
        return "".join(said)

    @pytest.fixture(autouse=True)
    def scripted(respkit_session):
        respkit_session.script(answer(SAID))

    @pytest.mark.parametrize("seconds", [600, None])
    def test_it(seconds):
        assert asyncio.run(say(seconds)) == SAID
    """
    result = fuzz(project, source)
    assert re.search(r"took an unfinished response for a whole one under .*closed_in_mid_answer", result.text)
    assert re.search(r"would wait for ever under .*stall.* \(1 test\)\n    test_app.py::test_it\[None\]", result.text)


def test_a_client_that_warms_up_only_now_and_then_is_fuzzed_to_the_end(project):
    source = """
    import itertools

    RUNS = itertools.count()

    def test_it():
        with OpenAI().responses.connect() as connection:
            def respond(**body):
                connection.response.create(model="gpt-5", **body)
                return next(event.response for event in connection if event.type == "response.completed")

            if next(RUNS) % 3 == 2:
                respond(input=[], generate=False)
            first = respond(input="Refund it.")
            output = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Done"}
            assert respond(input=[output], previous_response_id=first.id).output_text == SAID
    """
    result = fuzz(project, source, "--respkit-quirks=keepalive,one_delta,unknown_fields")
    result.assert_outcomes(passed=1)
    assert "undecided" not in result.text
