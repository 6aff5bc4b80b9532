"""TT-NN's Python API, on opreg's software device."""

import sys as _sys
import typing as _typing
from types import ModuleType as _ModuleType

from opreg.config import CONFIG as CONFIG
from opreg.config import Config as Config
from opreg.config import manage_config as manage_config
from opreg.config_files import *
from opreg.config_files import load_from_environment as _load_from_environment
from opreg.decorators.introspection import *
from opreg.decorators.operation import switched_observers as _switched_observers
from opreg.observe import comparison as _comparison
from opreg.observe.correlation import *
from opreg.observe.goldens import *
from opreg.observe.hooks import *
from opreg.observe.marks import *
from opreg.ops import host as _host  # noqa: F401
from opreg.ops.attention import *
from opreg.ops.backward import *
from opreg.ops.capture import *
from opreg.ops.collectives import *
from opreg.ops.convolution import *
from opreg.ops.creation import *
from opreg.ops.devices import *
from opreg.ops.eltwise import *
from opreg.ops.host.conversion import *
from opreg.ops.host.files import *
from opreg.ops.host.mappers import *
from opreg.ops.host.padding import *
from opreg.ops.host.printing import *
from opreg.ops.host.shards import *
from opreg.ops.host.transfer import *
from opreg.ops.mesh_composites import *
from opreg.ops.movement import *
from opreg.ops.normalization import *
from opreg.ops.products import *
from opreg.ops.reduction import *
from opreg.ops.rules.compute_config import *
from opreg.ops.sharding import *
from opreg.ttnn import cluster as cluster
from opreg.ttnn import core as core
from opreg.ttnn import database as database
from opreg.ttnn import decorators as decorators
from opreg.ttnn import device as device
from opreg.ttnn import distributed as distributed
from opreg.ttnn import dot_access as dot_access
from opreg.ttnn import experimental as experimental
from opreg.ttnn import graph as graph
from opreg.ttnn import graph_report as graph_report
from opreg.ttnn import graph_tracer_utils as graph_tracer_utils
from opreg.ttnn import kv_cache as kv_cache
from opreg.ttnn import model_preprocessing as model_preprocessing
from opreg.ttnn import operations as operations
from opreg.ttnn import profiler as profiler
from opreg.ttnn import torch_tracer as torch_tracer
from opreg.ttnn import tracer as tracer
from opreg.ttnn import transformer as transformer
from opreg.ttnn import types as types
from opreg.ttnn._compiled import ROOT as _ttnn  # noqa: F401
from opreg.ttnn.types import *

_switched_observers.update(enable_comparison_mode=_comparison.observe, enable_logging=database.observe)
_load_from_environment()

# Hidden from type checkers, so that to them a misspelt op is an error.
if not _typing.TYPE_CHECKING:
    from opreg.decorators.namespace import lookup as _lookup

    __all__ = [name for name in globals() if not name.startswith("_")]
    __getattr__, __dir__ = _lookup("ttnn", globals())

    class _Module(_ModuleType):
        def __setattr__(self, name, value):
            # Programs restore saved settings with `ttnn.CONFIG = saved`, and all of opreg holds the one object.
            CONFIG.adopt(value) if name == "CONFIG" else super().__setattr__(name, value)

    ttnn = _sys.modules[__name__]  # TT-NN's module has itself as an attribute, and models go through it
    ttnn.__class__ = _Module
