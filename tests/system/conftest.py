import pytest


@pytest.fixture
def rows(java, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_parquet("rows.parquet")
    return table
