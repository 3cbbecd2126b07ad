import pytest
from hypothesis import given
from hypothesis import strategies as st

from oss_spark.io.secrets import Secrets, without_secrets

ODD_CHARACTERS = st.text("/@:?;#&=%+ \\é", max_size=4)


@given(
    st.sampled_from([
        "s3a://KEY:{}@bucket/rows",
        "jdbc:postgresql://host:5432/db?user=me&password={}",
        "jdbc:sqlserver://host;user=me;password={};encrypt=true",
        "jdbc:oracle:thin:me/{}@host:1521:db",
        "abfss://container@account.dfs.core.windows.net/rows?sig={}",
    ]),
    ODD_CHARACTERS,
    ODD_CHARACTERS,
)  # fmt: skip
def test_a_secret_may_hold_any_character(form, first, second):
    uri = form.format(f"alpha{first}bravo{second}charlie")
    for shown in (without_secrets(uri), Secrets([uri]).hide(f"Cannot open {uri} now")):
        assert not any(part in shown for part in ("alpha", "bravo", "charlie")), shown


@pytest.mark.parametrize(
    "name",
    [
        "rows/day=1/a@b.csv",
        "hdfs://namenode:8020/rows/day=1",
        "s3a://bucket/me@example.com/part-?.csv",
        "abfss://container@account.dfs.core.windows.net/rows",
    ],
)
def test_a_name_with_no_secret_stays_whole(name):
    assert without_secrets(name) == name


@pytest.mark.parametrize("secret", ["hunter2/x9Qz", "hunter2@x9Qz", "hunter2?a=x9Qz"])
def test_a_failure_does_not_quote_a_secret(cli, secret):
    status, printed = cli._run(["inspect", "--model", f"nosuch://me:{secret}@localhost/model"])
    assert status != 0
    assert "hunter2" not in printed.err
    assert "x9Qz" not in printed.err
