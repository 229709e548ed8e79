"""A project's own quirks and rules, and the names that respkit exports."""

import subprocess
import sys

import pytest
from helpers import exchange

import respkit
from respkit import Cassette, script, strategies
from respkit.catalogue import in_force
from respkit.checks.rules import rule
from respkit.quirks import Effect, Quirk, Stage

OWN = '''
import respkit
from respkit.checks import Hit
from respkit.quirks import Effect, Stage

@respkit.quirk(Stage.response, Effect.same, "gateways", "Do without the model's name.")
def no_model_name(draft, form):
    """Our gateway strips the model's name."""
    del draft.response["model"]

@respkit.rule("error", "Name the tenant.")
def tenant_missing(context):
    """Each request names its tenant."""
    if "tenant" not in context.body.get("metadata", {}):
        yield Hit("metadata", "There is no tenant.")
'''


def test_own_quirks_and_rules_hold_in_tests_and_commands(project):
    project.pytester.makeconftest(OWN)
    project.pytester.makepyfile(
        app="""
        import os, httpx
        def model(**fields):
            url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
            return httpx.post(url + "/responses", json={"model": "m", "input": "Hi", **fields}).json()["model"]
        if __name__ == "__main__":
            model(metadata={"tenant": "a"})
    """
    )
    project.write("""
        from app import model
        from respkit.script import answer

        @pytest.mark.parametrize("fields", [{}, {"metadata": {"tenant": "a"}}])
        def test_it(respkit_session, fields):
            respkit_session.script(answer("Hi"))
            assert model(**fields)
    """)
    result = project.run("--respkit-fuzz", "--respkit-examples=0")
    assert "error tenant-missing at metadata" in result.text and "The client crashed  [1:no_model_name]" in result.text
    Cassette([exchange({"input": "Hi", "stream": False}, "Hi")]).save("c.json")

    def command(*args):
        return subprocess.run([sys.executable, "-m", "respkit", *args], capture_output=True, text=True).stdout

    assert "tenant-missing" in command("check", "c.json", "--load", "conftest.py")
    assert "tenant-missing" not in command("check", "c.json")
    found = command("fuzz", "c.json", "--load=conftest", "--quirks=no_model_name", "--", sys.executable, "app.py")
    assert "--case=1:no_model_name --load=conftest" in found


def test_an_own_rule_that_crashes_cannot_be_swallowed(project):
    project.pytester.makeconftest("import respkit\n@respkit.rule('note', '')\ndef broken(context): 1 / 0")
    project.write("""
        import contextlib
        from respkit.script import answer

        def test_it(respkit_session):
            respkit_session.script(answer("Hi"))
            with contextlib.suppress(BaseException):
                ask()
    """)
    result = project.run()
    assert (result.ret, "a fault in respkit, or in a quirk or rule" in result.text) == (1, True)


def test_a_clash_or_an_unknown_host_is_a_clear_error():
    def refusal(draft, form): ...

    def novel(draft, form): ...

    def model_missing(context): ...

    with pytest.raises(ValueError, match=r"quirk refusal is one of respkit's own.*test_catalogue.py:\d+"):
        respkit.quirk(Stage.response, Effect.same, "legal", "")(refusal)
    with pytest.raises(ValueError, match=r"unknown host 'vlm'.*vllm"):
        respkit.quirk(Stage.response, Effect.same, "vlm", "")(novel)
    with pytest.raises(ValueError, match="rule model-missing is one of respkit's own"):
        respkit.rule("error", "")(model_missing)
    with pytest.raises(ValueError, match="unknown host 'opnai'"):
        respkit.rule("error", "", hosts=["opnai"])(novel)
    with pytest.raises(ValueError, match="unknown level 'fatal'"):
        in_force().with_rule(rule("fatal", "")(novel))
    once = in_force().with_quirk(Quirk(novel, Stage.response, Effect.same, "legal", ""))
    other = lambda draft, form: None  # noqa: E731
    other.__name__ = "novel"
    with pytest.raises(ValueError, match="already defined at"):
        once.with_quirk(Quirk(other, Stage.response, Effect.same, "legal", ""))
    assert "novel" not in in_force().quirks


def test_the_exports():
    exported = """
        AsyncClient Cassette CassetteError Client ContextOverflow Delta Finding FunctionCall Model Parser ProviderError
        RateLimited Rates ReplayError Session StopReason StreamEnded ToolResult Turn Usage User build_request
        check_request cost dump_history load_history parse quirk rule run_view use_cassette
    """
    assert respkit.__all__ == exported.split()
    assert all(callable(getattr(respkit, name)) for name in respkit.__all__)
    assert script.__all__ == ["answer", "call", "error", "raw", "reasoning", "refusal", "text"]
    assert strategies.__all__ == ["Case", "Expected", "faults", "streams", "variations"]
    assert {name for name in vars(respkit.Session) if name[0] != "_"} == {
        *("requests", "turns", "findings", "quirks", "script", "cassette", "mask")
    }
