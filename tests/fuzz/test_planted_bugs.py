"""The fuzzer has to catch each planted bug, and to clear the same agent without one."""

import re
import shutil

import planted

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


def test_each_is_caught(project):
    shutil.copy(planted.__file__, project.root)
    project.write(TESTS)
    result = project.run("--respkit-fuzz", "--respkit-profile=all", "--respkit-examples=0", "-rf", "--tb=no")
    assert "not fuzzed" not in result.text
    assert set(re.findall(r"FAILED .*\[(\w+)\] - Failed: Fuzzing found", result.text)) == set(planted.BUGS)
    result.assert_outcomes(passed=1, failed=len(planted.BUGS))
