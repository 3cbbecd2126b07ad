import shutil

import pytest

from oss_spark import InputError
from oss_spark.ml import AdaBoostBalanceModel


def test_two_models_in_one_folder_are_refused(spark, saved, tmp_path):
    metadata = shutil.copytree(saved, tmp_path / "model") / "metadata"
    shutil.copy(metadata / "part-00000.txt", metadata / "part-00000-again.txt")
    with pytest.raises(InputError, match="2 models were saved to"):
        AdaBoostBalanceModel.load(str(tmp_path / "model"))
