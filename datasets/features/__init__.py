"""From raw rows to sparse features.

A *family* turns a batch into 64-bit keys with values; a featurizer maps keys to columns.
"""
