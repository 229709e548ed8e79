"""Traffic as people read it: transcripts, diffs, conversations and runs."""

from respkit.review.runs import run_view

__all__ = ["run_view"]
