"""A suite is fuzzed once for each way through its client, whoever runs what."""

import re

import pytest

APP = """
    from openai import OpenAI

    def summary(topic, checks=True):
        response = OpenAI().responses.create(model="gpt-5", input=topic)
        if checks and response.status != "completed":
            raise RuntimeError("no summary")
        return response if checks else response.output_text

    def tokens(response):
        return response.usage.total_tokens
"""
TESTS = """
    from news import summary, tokens
    from respkit.script import answer

    @pytest.fixture(autouse=True)
    def counted(respkit_session):
        with open("runs", "a") as runs:
            runs.write(".")
        respkit_session.script(answer("The harbour froze."))

    @pytest.mark.parametrize("number", range(40))
    def test_topic(number):
        assert summary(f"Topic {number}").output_text == "The harbour froze."

    def test_what_comes_after():
        assert tokens(summary("Ferries"))

    def test_another_branch():
        assert summary("Ferries", checks=False)
"""


def fuzz(project, *flags, **more):
    (project.root / "runs").write_text("")
    result = project.run("--respkit-fuzz", "--respkit-examples=4", "--tb=no", *flags, **more)
    summary = result.text.partition("distinct bug")[2].partition("=====")[0]
    return re.findall(r"^  \S.* under .*\n(?:    .*\n)+", summary, re.M), (project.root / "runs").stat().st_size


def test_few_runs_find_the_same_bugs_in_any_order_and_on_any_workers(project):
    project.pytester.makepyfile(news=APP)
    project.write(TESTS)
    bugs, runs = fuzz(project)
    assert [re.search(r"::(\w+)", bug)[1] for bug in bugs] == ["test_another_branch", "test_what_comes_after"]
    assert runs < 42 * 6
    assert fuzz(project, "-n2", plugins=["xdist"])[0] == bugs
    project.pytester.makeconftest("def pytest_collection_modifyitems(items): items.reverse()")
    assert fuzz(project) == (bugs, runs)


STORIES = """
    from openai import OpenAI

    def events(topic):
        for event in OpenAI().responses.create(model="gpt-5", input=topic, stream=True):
            if event.type in ("error", "response.failed", "response.incomplete"):
                raise RuntimeError("no story")
            yield event
            if event.type == "response.completed":
                return
        raise RuntimeError("no end")

    def story(topic):
        return list(events(topic))

    def text_of(story):
        return story[-1].response.output_text

    def reads_each_delta(story):
        return "".join(event.delta for event in story if event.type.endswith(".delta"))

    def copied(story):
        return [event.to_dict() for event in story]

    def counted(copies):
        return [each["type"] for each in copies]

    def reads_each_copy(copies):
        return "".join(each["delta"] for each in copies if each["type"].endswith(".delta"))

    def sentences(text):
        return {"One": "told"}[text[:3]]
"""


def test_each_quirk_meets_each_reader_and_what_changes_the_answer_meets_all_code(project):
    project.pytester.makepyfile(stories=STORIES)
    project.write("""
        from stories import *
        from respkit.script import answer

        @pytest.fixture(autouse=True)
        def scripted(respkit_session):
            respkit_session.script(answer("One. The harbour froze."))

        @pytest.mark.parametrize("number", range(15))
        def test_a_plain_one(number):
            assert text_of(story(f"Topic {number}"))

        def test_a_copy():
            assert counted(copied(story("Ferries")))

        def test_reader():
            assert reads_each_delta(story("Ferries"))

        def test_reader_of_a_copy():
            assert reads_each_copy(copied(story("Ferries")))

        def test_no_reader():
            assert sentences(text_of(story("Ferries")))
    """)
    result = project.run("--respkit-fuzz", "--respkit-examples=0", "--tb=no")
    found = set(re.findall(r"^  crashed under (\w+).* in (\w+) ", result.text, re.M))
    assert found == {
        ("unknown_event", "reads_each_delta"),
        ("unknown_event", "reads_each_copy"),
        ("refusal", "sentences"),
    }
    assert int(re.search(r"with (\d+) examples", result.text)[1]) < 250


@pytest.mark.parametrize("topics", [2, 40])
def test_a_branch_that_only_the_data_chooses_is_tried(project, topics):
    checked = (
        "    if len(topic) > 20:\n            print(response.usage.total_tokens)\n        return response if checks"
    )
    project.pytester.makepyfile(news=APP.replace("    return response if checks", checked))
    project.write(f"""
        from news import summary
        from respkit.script import answer

        @pytest.mark.parametrize("topic", [*(f"Topic {{n}}" for n in range({topics})), "What became of the ferries?"])
        def test_topic(respkit_session, topic):
            respkit_session.script(answer("The harbour froze."))
            assert summary(topic)
    """)
    project.run("--respkit-fuzz", "--respkit-examples=0").assert_outcomes(passed=topics, failed=1)


def test_each_caller_meets_each_failure_after_the_first_turn_and_has_its_own_bug(project):
    project.pytester.makepyfile(
        shop="""
        from agent import ask
        from openai import APIStatusError, OpenAI

        def plain(question):
            return ask(question, OpenAI(max_retries=0))

        def after_502(question):
            try:
                return plain(question)
            except APIStatusError as error:
                if error.status_code != 502:
                    raise
                return plain(question)

        def after_429(question):
            try:
                return plain(question)
            except APIStatusError as error:
                if error.status_code != 429:
                    raise
                return plain(question)
    """
    )
    project.write("""
        import shop
        from respkit.script import answer, call

        @pytest.mark.parametrize("number", range(3))
        @pytest.mark.parametrize("way", [shop.plain, shop.after_502, shop.after_429])
        def test_it(respkit_session, way, number):
            respkit_session.script(answer(call("get_weather", city="Paris")), answer("It is 21 C."))
            assert way(f"Question {number}?") == "It is 21 C."
    """)
    text = project.run("--respkit-fuzz", "--respkit-examples=0", "--tb=no").text
    assert sorted(re.findall(r"^  ran a call twice .* in (\w+) ", text, re.M)) == ["after_429", "after_502"]
    assert "2 distinct bugs" in text and "Run each call once" in text and "left out" in text


def test_an_option_tries_everything_and_the_summary_says_what_was_left_out(project):
    project.pytester.makepyfile(news=APP)
    project.write(TESTS)
    flags = "--respkit-fuzz", "--respkit-quirks=refusal", "--respkit-examples=0"
    assert re.search(r"with 3 examples.*\n  That took \d+ runs. 39 examples left out", project.run(*flags).text)
    result = project.run(*flags, "--respkit-exhaustive")
    assert "with 42 examples" in result.text and "left out" not in result.text


def test_workers_share_one_slow_test_and_outlive_each_other(project):
    project.write("""
        import time
        from respkit.script import answer

        @pytest.fixture
        def slow(respkit_session):
            respkit_session.script(answer("Hi"))
            with open("workers", "a") as workers:
                workers.write(os.environ["PYTEST_XDIST_WORKER"] + " ")
            time.sleep(0.1)

        def test_slow(slow):
            assert ask() == "Hi"

        def test_dies(respkit_session):
            respkit_session.script(answer("Hi"))
            OpenAI().responses.create(model="gpt-5", input="Hi")
            if "refusal" in respkit_session.quirks:
                os._exit(1)
    """)
    flags = "--respkit-fuzz", "--respkit-examples=0", "-n2"
    project.run(*flags, "-kslow", plugins=["xdist"]).assert_outcomes(passed=1)
    workers = (project.root / "workers").read_text().split()
    assert min(map(workers.count, ("gw0", "gw1"))) > 8
    result = project.run(*flags, "-kdies", "--respkit-quirks=refusal", plugins=["xdist"])
    assert result.ret == 1 and "test_dies" in result.text.partition("short test summary")[2]


def test_a_copy_of_some_fields_does_not_bring_each_quirk_to_all_code(project):
    steps = "".join(f"    def step_{number}(told):\n        return told\n\n" for number in range(15))
    noting = "    def noted(story):\n        story[-1].response.model_dump(include={'model'})\n        return story\n"
    project.pytester.makepyfile(stories=STORIES + steps + noting)
    project.write("""
        import stories
        from respkit.script import answer

        @pytest.mark.parametrize("number", range(15))
        def test_it(respkit_session, number):
            respkit_session.script(answer("One."))
            assert getattr(stories, f"step_{number}")(stories.noted(stories.story("Ferries")))
    """)
    result = project.run("--respkit-fuzz", "--respkit-examples=0")
    assert int(re.search(r"with (\d+) examples", result.text)[1]) < 300
