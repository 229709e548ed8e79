"""What a run came to: typed results, and their wording. Nothing parses the wording."""

from respkit.report.results import RunResult, Spending, TestResult, Unused

__all__ = ["RunResult", "Spending", "TestResult", "Unused"]
