from itertools import combinations

import pytest

from agentrr.bundle import merkle


@pytest.mark.parametrize("size", range(1, 10))
def test_every_subset_of_a_tree_proves_its_root(size):
    leaves = [bytes([number]) for number in range(size)]
    nodes = [merkle.leaf_node(leaf) for leaf in leaves]
    whole = merkle.place_leaves(nodes, [], size)
    for kept in (kept for count in range(size) for kept in combinations(range(size), count + 1)):
        spans = merkle.branches_without(kept, size)
        proof = [(span, merkle.branch_hash(span, whole)) for span in spans]
        known = merkle.place_leaves([nodes[place] for place in kept], proof, size)
        assert merkle.branch_hash((0, size), known) == merkle.tree_root(leaves)


@pytest.mark.parametrize(
    "spans", [[(1, 3)], [(0, 1), (1, 2)], [(3, 4), (0, 1)], [(0, 1), (0, 1)], [(4, 6)], [(2, 2)]]
)
def test_a_proof_of_another_shape_is_refused(spans):
    with pytest.raises(ValueError):
        merkle.place_leaves([bytes(32)] * 2, [(span, bytes(32)) for span in spans], 4)
