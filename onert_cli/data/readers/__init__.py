"""Arrays, NumPy files, raw bytes, tables, and folders of files, each opened as a `Source`."""

from onert_cli.data.readers.arrays import ArraySource
from onert_cli.data.readers.opening import Given, is_table, open_data, open_labels
from onert_cli.data.readers.wanted import Opened, Wanted

__all__ = ["ArraySource", "Given", "Opened", "Wanted", "is_table", "open_data", "open_labels"]
