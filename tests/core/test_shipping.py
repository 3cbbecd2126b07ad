"""Items travel between Spark's tasks in pieces, which may come in any order."""

import numpy as np
import pyarrow as pa
import pytest

from oss_spark.engines.spark import shipping


@pytest.mark.parametrize("run_length", [1, 3, 1000])
def test_items_come_whole_from_pieces_in_any_order(run_length):
    rng = np.random.default_rng(run_length)
    sizes = [0, 1, *range(shipping.PIECE_BYTES - 30, shipping.PIECE_BYTES), 10**5, 10**5]
    items = [(id_, rng.bytes(size)) for id_, size in enumerate(sizes)]
    pieces = pa.concat_batches(list(shipping.pack_numbered(items, first_number=7)))
    runs = [pieces[start : start + run_length] for start in range(0, len(pieces), run_length)]
    mixed = pa.concat_batches([runs[place] for place in rng.permutation(len(runs))])
    batches = [mixed[start : start + 20] for start in range(0, len(mixed) + 20, 20)]

    assert sorted(shipping.unpack(iter(batches))) == items
    one_by_one = (row.values() for row in mixed.to_pylist())
    assert sorted(shipping.assemble(one_by_one)) == items
