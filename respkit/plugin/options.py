"""The plugin's options, ini keys and markers."""

import os

import pytest

MARKERS = (
    "respkit(cassette=None, **settings): replay this test's API traffic, check it and snapshot it",
    "respkit_live: run this test against a real server, and only with --respkit-live",
)
DEFAULT_BUDGET = 500_000
_LISTS = {
    "ignore": "request paths that may differ, such as metadata.run_id",
    "hide": "regular expressions for text that may differ, such as a date",
    "rules": "levels for rules, as rule-name=off|note|warning|error",
    "record_hosts": "other hosts to record and replay",
    "ignore_hosts": "hosts to let through",
    "per_process": "paths of calls that the app makes once in a process, such as for a token",
    "must_pass": "quirks under which the tests' own assertions must hold, or true for all",
    "watch": "tool functions that the fuzzer does not find by itself, as package.module:function",
    "known": "quirks whose findings are known, and fail no test",
}


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("respkit").addoption
    add(
        "--respkit-record",
        choices=("none", "once", "new", "all"),
        help="once: record missing cassettes. new: also the requests that are new or changed. all: record each.",
    )
    add("--respkit-prune", action="store_true", help="delete cassettes that no test uses, after a full run")
    add("--respkit-adopt", action="store_true", help="also check and fuzz the tests that use vcrpy or cassetter")
    add("--respkit-migrate", action="store_true", help="write a cassette and a snapshot for each adopted test")
    add("--respkit-report", action="append", metavar="PATH", help="write the run as .html, .md or .json")
    add("--respkit-fuzz", action="store_true", help="run each marked test against quirks and faults")
    add("--respkit-exhaustive", action="store_true", help="fuzz each test in full, also where others share its code")
    add("--respkit-profile", metavar="NAMES", help="whose quirks: default, all, or hosts such as vllm,copilot")
    add("--respkit-quirks", metavar="NAMES", help="only these quirks, separated by commas")
    add("--respkit-case", metavar="CASE", help="run one case, as a report gives it")
    add("--respkit-examples", type=int, metavar="N", help="combinations to try after the sweep (default: 50)")
    add("--respkit-time", type=float, metavar="SECONDS", help="stop fuzzing a test after this long")
    add("--respkit-seed", type=int, metavar="N", help="draw other combinations (default: 0)")
    add("--respkit-save", metavar="FOLDER", help="save each bug's case there as a cassette")
    add("--respkit-live", action="store_true", help="run the tests marked respkit_live")
    add(
        "--respkit-drift",
        action="store_true",
        help="with --respkit-live: send cassette tests too, and compare",
    )
    add("--respkit-model", metavar="ID", help="for live tests (default: $RESPKIT_MODEL, else gpt-6-luna)")
    add("--respkit-base-url", metavar="URL", help="for live tests and recording (default: $OPENAI_BASE_URL)")
    add(
        "--respkit-budget",
        type=int,
        metavar="TOKENS",
        help=f"for the whole run (default: {DEFAULT_BUDGET}; 0: none)",
    )
    parser.addini("respkit_cassette_dir", "one folder for all cassettes (default: cassettes/ beside each test file)")
    parser.addini("respkit_profile", "the default for --respkit-profile", default="default")
    parser.addini("respkit_delivery", "how replay delivers a stream: events, paced or whole", default="events")
    parser.addini("respkit_fuzz", "whether --respkit-fuzz takes a test whose marker does not say", "bool", True)
    parser.addini("respkit_returns_errors", "whether the app reports failure where no test sees it", "bool", False)
    parser.addini("respkit_deadline", "the seconds that one fuzz example may take (default: 5, or 20 times the test)")
    for name, about in _LISTS.items():
        parser.addini(f"respkit_{name}", about, type="linelist")


def base_url(config: pytest.Config) -> str | None:
    return str(config.option.respkit_base_url or os.environ.get("RESPKIT_BASE_URL") or "") or None


def is_recording(config: pytest.Config) -> bool:
    return config.option.respkit_record in ("once", "new", "all")


def goes_online(config: pytest.Config) -> bool:
    return bool(config.option.respkit_live or is_recording(config))


def is_live(item: pytest.Item) -> bool:
    return item.get_closest_marker("respkit_live") is not None


def is_adopting(config: pytest.Config) -> bool:
    return bool(config.option.respkit_adopt or config.option.respkit_migrate)


def uses_our_fixtures(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    return "respkit_session" in fixtures or "respkit_server" in fixtures


def is_marked(item: pytest.Item) -> bool:
    return uses_our_fixtures(item) or item.get_closest_marker("respkit") is not None


def is_fuzzing(config: pytest.Config) -> bool:
    return bool(config.option.respkit_fuzz or config.option.respkit_case)
