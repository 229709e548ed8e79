"""Each client on one scripted conversation, in the shape that gpt-5.5 gives it. `scripts/scoreboard` fuzzes these."""

import agents_under_test as clients
import pytest

from respkit.script import answer, call, reasoning, text

# litellm fails this rule with no quirk at all. The page says so, and this lets the fuzzer go on.
LITELLM = pytest.param("litellm", marks=pytest.mark.respkit(rules={"reasoning-without-follower": "warning"}))
NAMES = ["sdk_create", "sdk_stream", "agents_sdk", "pydantic_ai", "langchain", LITELLM, "respkit_client"]
NAMES += ["sdk_socket", "agents_socket", "pydantic_socket", "respkit_socket"]


@pytest.mark.parametrize("client", NAMES)
def test_capital(respkit_session, client):
    respkit_session.script(
        answer(
            reasoning(), text("I\u2019ll look that up.", phase="commentary"), call("get_capital", country="PotatoLand")
        ),
        answer(text("The capital of PotatoLand is Potato City.", phase="final_answer")),
    )
    assert getattr(clients, client)() == "The capital of PotatoLand is Potato City."
