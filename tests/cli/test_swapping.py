"""Wherever a swap is cut short, one whole output remains."""

import os
import sys
from itertools import count

import pytest

from oss_spark import InputError
from oss_spark.io import swapping
from oss_spark.io.listing import Listing
from oss_spark.io.publishing import publishing


def publish(target, word):
    with publishing(target, overwrite=True) as staged:
        staged.mkdir()
        for place in range(3):
            (staged / f"part-{place}.csv").write_text(word)


def dies_while_publishing(target, step):
    """In a child that ends, as if killed, just before its ``step``th rename or removal."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    steps = count()
    sys.addaudithook(
        lambda event, _: event in ("os.rename", "os.remove") and next(steps) == step and os._exit(9)
    )
    try:
        publish(target, "new")
    finally:
        os._exit(0)


def words(target):
    return [file.read_text() for file in Listing.of([target], "out").files]


@pytest.mark.parametrize("renames_folders", [True, False], ids=["HDFS", "object store"])
@pytest.mark.parametrize("has_old", [True, False])
def test_a_kill_at_any_step(tmp_path, monkeypatch, renames_folders, has_old):
    monkeypatch.setattr(swapping, "renames_folders", lambda _: renames_folders)
    outcomes = set()
    for step in count():
        target = tmp_path / str(step) / "out"
        if has_old:
            publish(target, "old")
        has_died = dies_while_publishing(target, step)
        if (target / swapping.INCOMPLETE).exists():
            with pytest.raises(InputError, match="cut short"):
                words(target)
        elif target.exists():
            assert words(target) in (["old"] * 3, ["new"] * 3)
        swapping.recover(target)
        outcomes.add(" ".join(words(target)) if target.exists() else "none")
        publish(target, "next")
        assert words(target) == ["next"] * 3
        if not has_died:
            break
    assert outcomes == {"old old old" if has_old else "none", "new new new"}
