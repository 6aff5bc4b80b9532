# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""The log of op calls that `CONFIG.enable_logging` writes under `CONFIG.report_path`, as SQLite for ttnn-visualizer.

Each class is a row of one table, so `Operation(*row)` reads one.
"""

from opreg.ttnn.database import Buffer as Buffer
from opreg.ttnn.database import BufferPage as BufferPage
from opreg.ttnn.database import DEVICE_IDS_IN_DATABASE as DEVICE_IDS_IN_DATABASE
from opreg.ttnn.database import ErrorRecord as ErrorRecord
from opreg.ttnn.database import InputTensor as InputTensor
from opreg.ttnn.database import Operation as Operation
from opreg.ttnn.database import OperationArgument as OperationArgument
from opreg.ttnn.database import OutputTensor as OutputTensor
from opreg.ttnn.database import SQLITE_CONNECTION as SQLITE_CONNECTION
from opreg.ttnn.database import SQLITE_DB_PATH as SQLITE_DB_PATH
from opreg.ttnn.database import TENSORS_PATH as TENSORS_PATH
from opreg.ttnn.database import Tensor as Tensor
from opreg.ttnn.database import get_or_create_sqlite_db as get_or_create_sqlite_db
