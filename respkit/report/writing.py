"""Writes a run to a file, in the format that its suffix names."""

import hashlib
import json
from base64 import b64encode
from importlib import resources
from pathlib import Path
from string import Template

from respkit.cassette.files import write_files
from respkit.report import data, markdown
from respkit.report.results import RunResult

_SUFFIXES = (".html", ".md", ".json")


def check_path(path: Path) -> None:
    """Before the run, so that none is wasted."""
    if path.suffix not in _SUFFIXES:
        raise ValueError(f"A report's name ends in .html, .md or .json, and {path.name!r} does not.")
    if path.is_dir():
        raise ValueError(f"The report cannot be written to {path}, which is a folder.")


def write(run: RunResult, path: Path) -> None:
    check_path(path)
    if path.suffix == ".md":
        text = markdown.of_run(run)
    else:
        text = _page(run) if path.suffix == ".html" else json.dumps(data.of_run(run), indent=1) + "\n"
    write_files({path: text.encode(errors="backslashreplace")})


def _page(run: RunResult) -> str:
    """The script puts recorded text only into text nodes. The policy lets nothing else run, and nothing load."""
    folder = resources.files("respkit.report")
    page, style, script = (folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    encoded = json.dumps(data.of_run(run), separators=(",", ":")).replace("<", "\\u003c")
    return Template(page).substitute(policy=policy, style=style, script=script, data=encoded)


def _hash(text: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
