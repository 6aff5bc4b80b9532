"""What this package adds to `ttnn.experimental`."""

from opreg.ops.attention.paged_caches import paged_fill_cache, paged_fused_update_cache, paged_update_cache

__all__ = ["paged_fill_cache", "paged_fused_update_cache", "paged_update_cache"]
