import sys

from oss_spark.cli.declarations import COMMANDS
from oss_spark.engines.spark.launching import usable_memory
from standalone import JOBS


def test_a_containers_limit_bounds_the_memory(tmp_path):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limited").write_text(f"{2**29}\n")
    assert usable_memory([tmp_path / "absent", tmp_path / "unlimited"]) == usable_memory([])
    assert usable_memory([tmp_path / "limited"]) == 2**29


def test_every_command_has_a_job_and_none_hides_a_standard_module():
    names = {job.stem for job in JOBS.glob("*.py")}
    assert not names & sys.stdlib_module_names
    assert {name.removesuffix("_model") for name in names} == {*COMMANDS, "airflow_dag"}
