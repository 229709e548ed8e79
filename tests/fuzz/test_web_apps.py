"""A web framework stands between the test and the client."""

import re

SERVICE = """
    import random

    from openai import OpenAI
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse, StreamingResponse
    from starlette.routing import Route

    def create(checks=True):
        response = OpenAI().responses.create(model="gpt-5", input="Hi")
        if checks and response.status != "completed":
            raise RuntimeError("no answer")
        return response

    def careful(request):
        return JSONResponse(create().output_text)

    async def counts(request):
        return JSONResponse(create().usage.total_tokens)

    def credulous(request):
        return JSONResponse(create(checks=False).output_text)

    def counts_late(request):
        def pieces():
            response = create()
            yield response.output_text
            yield str(response.usage.total_tokens)

        return StreamingResponse(pieces())

    def app():
        routes = [Route(f"/{each.__name__}", each) for each in (careful, counts, credulous, counts_late)]
        # With a handler, Starlette wraps what is raised after a response has begun.
        handlers = {AttributeError: lambda *_: JSONResponse("Sorry", 500)}
        return Starlette(routes=random.SystemRandom().sample(routes, 4), exception_handlers=handlers)
"""
TESTS = """
    from service import app
    from starlette.testclient import TestClient
    from respkit.script import answer

    @pytest.fixture(scope="module")
    def shared():
        with TestClient(app(), raise_server_exceptions=False) as client:
            yield client

    @pytest.mark.parametrize("route", ["careful", "counts", "credulous", "counts_late"])
    def test_route(respkit_session, shared, route):
        respkit_session.script(answer("Hello there"))
        client = shared if route in ("careful", "counts") else TestClient(app())
        response = client.get(route)
        assert response.is_success
"""


def test_what_the_framework_catches_or_wraps_is_still_a_crash(project):
    project.pytester.makepyfile(service=SERVICE)
    project.write(TESTS)
    result = project.run("--respkit-fuzz", "--respkit-quirks=null_usage,response_failed", "--respkit-examples=0")
    result.assert_outcomes(passed=1, failed=3)
    assert sorted(re.findall(r"^  (\w.*?) under .*\n    .*\[(\w+)\]", result.text, re.M)) == [
        ("crashed", "counts"),
        ("crashed", "counts_late"),
        ("ignored an error", "credulous"),
    ]
    assert "undecided" not in result.text
