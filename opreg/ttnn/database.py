"""The connection to the log that `ttnn.CONFIG.enable_logging` writes."""

import sqlite3

SQLITE_CONNECTION: sqlite3.Connection | None = None
DEVICE_IDS_IN_DATABASE: set[int] = set()
