"""Names that `lassoflow.datasets` exports, and that are defined in a lower layer."""

from lassoflow.core.cache import CacheEntry, keyed_folder, list_cache, prune_cache

__all__ = ["CacheEntry", "keyed_folder", "list_cache", "prune_cache"]
