"""A replacement takes two renames. If it is killed between them, the old output is put back."""

from pathlib import Path


def set_aside(target: Path) -> Path:
    return target.parent / f".{target.name}.previous"


def recover(target: Path) -> None:
    if not target.exists() and set_aside(target).exists():
        set_aside(target).rename(target)
