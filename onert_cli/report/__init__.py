"""A result as one self-contained HTML page."""

from onert_cli.report.mistakes import mistake_sections
from onert_cli.report.page import write_evaluation_report, write_fit_report

__all__ = ["mistake_sections", "write_evaluation_report", "write_fit_report"]
