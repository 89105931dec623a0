"""A block store's rows in memory, as the peers take them."""

import scipy.sparse as sp

from lassoflow.datasets.store.blocks import BlockStore


def matrix_of(store: BlockStore, split: str) -> sp.csr_matrix:
    blocks = [block.to_scipy(store.n_features) for block in store.blocks(split)]
    return sp.vstack(blocks, format="csr").sorted_indices()
