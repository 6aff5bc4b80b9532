"""The ops under `ttnn.kv_cache`."""

import typing as _typing

from opreg.ops.attention.caches import fill_cache_for_user_ as fill_cache_for_user_
from opreg.ops.attention.caches import update_cache_for_token_ as update_cache_for_token_
from opreg.ops.attention.caches import zero_cache_range as zero_cache_range

if not _typing.TYPE_CHECKING:
    from opreg.decorators.namespace import lookup as _lookup

    __getattr__, __dir__ = _lookup("ttnn.kv_cache", globals())
