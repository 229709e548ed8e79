"""What a run came to, as typed results, and the ways to render them."""

from respkit.report.results import Adoption, Edit, RunResult, Spending, TestResult, Unused

__all__ = ["Adoption", "Edit", "RunResult", "Spending", "TestResult", "Unused"]
