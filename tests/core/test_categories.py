from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32

from oss_spark.core import tuning
from oss_spark.core.features.categories import CategoryCounts
from oss_spark.core.features.sample import SampleCollector
from oss_spark.core.features.short_hashes import hash_text, hash_texts
from oss_spark.core.table.columns import Column
from oss_spark.core.table.hashing import row_keys
from oss_spark.core.table.values import tidy_text


@given(st.lists(st.text(), min_size=1))
def test_hashes_equal_scikit_learns(texts):
    expected = [murmurhash3_32(text, positive=True) for text in texts]
    assert hash_texts(pa.array(["skipped", *texts], pa.large_string())[1:]).tolist() == expected
    assert [hash_text(text) for text in texts] == expected


def chosen(texts, n_parts):
    total = CategoryCounts()
    for part in np.array_split(texts, n_parts):
        counts = CategoryCounts()
        counts.add(pa.array(part))
        total.merge(counts)
    return total.choose()


@pytest.mark.parametrize("n_categories", [30, 254, 255, 3000])
def test_only_common_categories_of_a_narrow_column_keep_their_names(n_categories):
    rng = np.random.default_rng(n_categories)
    texts = rng.permutation(
        np.arange(n_categories).repeat(rng.integers(1, 40, n_categories))
    ).astype(str)
    found, bits = chosen(texts, 1)
    expected = {
        text
        if n_categories <= 254 and n_rows >= 20
        else murmurhash3_32(text, positive=True) % 2**bits
        for text, n_rows in Counter(texts.tolist()).items()
        if n_rows >= 10
    }
    assert set(found) == expected
    assert bits == np.ceil(np.log2(n_categories)) + 7
    assert chosen(texts[::-1], 70) == (found, bits)


def test_a_common_category_is_found_among_more_than_can_be_counted(monkeypatch):
    monkeypatch.setattr(tuning, "CATEGORY_BUCKET_BITS", 10)
    texts = np.random.default_rng(0).permutation([*map(str, range(5000)), *["busy"] * 60])
    assert chosen(texts, 1) == chosen(texts, 37) == ([hash_text("busy") % 1024], 10)


def test_long_texts_keep_their_identity_and_take_little_room_in_the_sample():
    texts = pa.array([f" {'é' * 50_000}{number % 30}" for number in range(60)])
    batch, columns = pa.record_batch({"note": texts}), [Column("note", "text")]
    keys = row_keys(batch, columns, np.zeros(60, bool), 0)
    collector = SampleCollector(columns)
    collector.add(batch, keys)
    sample = collector.sample()
    assert sample.counts.tolist() == [2] * 30
    assert sample.rows.nbytes < 30 * 8100
    assert np.array_equal(row_keys(sample.rows, columns, np.zeros(30, bool), 0), sample.keys)
    assert {tidy_text(text) for text in texts.to_pylist()} == set(sample.rows["note"].to_pylist())
