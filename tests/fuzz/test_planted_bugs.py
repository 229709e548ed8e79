"""The fuzzer has to catch each planted bug, and to clear the same agent without one."""

import re
import shutil

import planted
import pytest

TESTS = """
    from planted import BUGS, Agent
    from respkit.script import answer, call, reasoning

    @pytest.mark.parametrize("bug", [None, *BUGS])
    def test_agent(respkit_session, bug):
        calls = call("look_up", order="DE-2041-7788"), call("refund", order="DE-2041-7789")
        said = "Das Geld ist unterwegs, in K\\u00fcrze."
        respkit_session.script(answer(reasoning(), "Gern\\u2026", *calls), answer(said))
        assert Agent(bug).run("Refund it.") == said
"""
# Between them these show each bug. All quirks on all bugs would take a minute.
QUIRKS = """
    absent_usage answered_call bare_cr bom context_overflow cut_arguments cut_arguments_completed ends_early held_open
    http_502_html keepalive lasting_outage line_separators message_parts multiline_data no_event_names no_item_added
    no_space provisional_blob random_chunks reasoning_closes_late refusal stall terminal_output_empty unknown_item
    unknown_tool
"""


@pytest.fixture
def project(project):
    shutil.copy(planted.__file__, project.root)
    project.write(TESTS)
    return project


def test_the_careful_agent_passes_under_each_quirk(project):
    result = project.run("--respkit-fuzz", "--respkit-profile=all", "--respkit-examples=0", "-kNone")
    assert re.search(r"Fuzzed 1 test with 2\d\d examples: 0 distinct bugs", result.text)


def test_each_is_caught(project):
    quirks = ",".join(QUIRKS.split())
    result = project.run("--respkit-fuzz", f"--respkit-quirks={quirks}", "--respkit-examples=0", "-rf", "--tb=no")
    assert "not fuzzed" not in result.text
    assert set(re.findall(r"FAILED .*\[(\w+)\] - Failed: Fuzzing found", result.text)) == set(planted.BUGS)
    result.assert_outcomes(passed=1, failed=len(planted.BUGS))
