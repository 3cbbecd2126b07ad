import pytest

from oss_spark import InputError
from oss_spark.ml import AdaBoostBalanceModel
from oss_spark.sklearn import AdaBoostBalanceClassifier as InMemory
from samples import payments

pytestmark = pytest.mark.filterwarnings("ignore:.*no amount")

ROWS = payments(1500, seed=3).assign(id=range(1500), loss=lambda rows: rows["amount"] * 2)


def test_amounts_and_a_capacity_give_scikit_learns_queue(as_frame, saved):
    expected, rows = InMemory.load(saved).set_goal("cost=5:loss"), as_frame(ROWS)
    model = AdaBoostBalanceModel.load(str(saved)).setGoal("cost=5:loss")
    predictions = [row["prediction"] for row in model.transform(rows).collect()]
    assert predictions == expected.predict(ROWS).tolist()
    queue = model.queue(rows.repartition(2), "7/week", k=1)
    assert queue.columns == [*ROWS, "rawPrediction", "probability", "prediction", "reasons"]
    assert [row["id"] for row in queue.collect()] == expected.queue(ROWS, "7/week").tolist()
    figures = expected.evaluate(ROWS, ROWS["fraud"], capacity="7/week")
    assert model.evaluate(rows, capacity="7/week") == figures
    with pytest.raises(InputError, match="each row its own threshold"):
        model.getThreshold()
