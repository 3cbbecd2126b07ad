import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.errors import AnalysisException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import OneVsRest, OneVsRestModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import (
    CrossValidator,
    CrossValidatorModel,
    ParamGridBuilder,
    TrainValidationSplit,
)
from pyspark.sql import functions as F
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

import oss_spark
from oss_spark import InputError, sklearn
from oss_spark.ml import (
    AdaBoostBalanceClassifier,
    AdaBoostBalanceModel,
    RandomUnderSampler,
    RareEventEvaluator,
)
from samples import blobs, payments


def chances(scored):
    return np.array([row.probability[1] for row in scored.select("probability").collect()])


@pytest.fixture
def vectors(spark):
    """Half of them sparse."""
    X, y = blobs(600, 4)
    X[abs(X) < 0.3] = 0
    rows = [
        Vectors.sparse(4, {j: v for j, v in enumerate(x) if v}) if i % 2 else Vectors.dense(x)
        for i, x in enumerate(X)
    ]
    return (
        spark.createDataFrame(
            list(zip(rows, y.astype(float).tolist(), strict=True)), ["features", "label"]
        ),
        X,
        y,
    )


@pytest.mark.parametrize("n_partitions", [1, 7, 64])
def test_any_layout_gives_scikit_learns_model(as_frame, table, fitted, n_partitions):
    df = as_frame(table.sample(frac=1, random_state=n_partitions)).repartition(n_partitions)
    model = AdaBoostBalanceClassifier(labelCol="fraud").fit(df)
    assert (chances(model.transform(as_frame(table))) == fitted.predict_proba(table)[:, 1]).all()
    assert model.summary == fitted.summary_


@pytest.mark.parametrize(
    "options",
    [
        {"n_partitions": 33, "selection": "oss", "oversampling": "smote", "n_rounds": 5},
        {"time_col": "at", "group_col": "age", "weight_col": "w"},
        {"exclude": ["at"], "label_delay": "3d"},
    ],
)
def test_options_give_scikit_learns_model_too(as_frame, table, options):
    table = pd.concat([table, table[:2].sample(200, replace=True, random_state=0)])
    table = table.assign(w=np.arange(len(table)) % 3 * 0.7)
    expected = sklearn.AdaBoostBalanceClassifier(**options).fit(table, table["fraud"])
    model = AdaBoostBalanceClassifier(labelCol="fraud", **options).fit(
        as_frame(table).repartition(3)
    )
    assert (model.trained.predict_proba(table) == expected.predict_proba(table)).all()


def test_shedding_gives_scikit_learns_model(as_frame):
    table = payments(90_000).query("fraud == 0 or age < 40")
    expected = sklearn.AdaBoostBalanceClassifier().fit(table, table["fraud"])
    model = AdaBoostBalanceClassifier(labelCol="fraud").fit(as_frame(table).repartition(3))
    assert model.summary == expected.summary_
    assert model.summary["shed_as_easy"] > 30_000


def test_vectors_and_sparks_evaluators(vectors):
    df, X, y = vectors
    model = AdaBoostBalanceClassifier().setSeed(3).fit(df)
    scored, twin = model.transform(df), sklearn.AdaBoostBalanceClassifier(seed=3).fit(X, y)
    expected, flagged = twin.predict_proba(X)[:, 1], twin.predict(X)
    assert (chances(scored) == expected).all()
    assert BinaryClassificationEvaluator(numBins=0).evaluate(scored) == pytest.approx(
        roc_auc_score(y, expected)
    )
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(
        scored
    ) == pytest.approx((flagged == y).mean())
    assert RareEventEvaluator().evaluate(scored) == pytest.approx(
        average_precision_score(y, expected)
    )
    g_mean = recall_score(y, flagged, average=None).prod() ** 0.5
    assert RareEventEvaluator(metricName="g_mean").evaluate(scored) == pytest.approx(g_mean)
    assert (model.numFeatures, sum(model.featureImportances)) == (4, pytest.approx(1))
    assert model.setThreshold(1.0).transform(df).where("prediction = 1").count() == 0


@pytest.mark.parametrize("labels", [(1, 2), (2, 1), ("ok", "fault"), (False, True), (-1, 1)])
def test_the_evaluator_takes_any_two_labels(spark, labels):
    X, y = blobs(300, 2)
    rows = [(*x, labels[own]) for x, own in zip(X.tolist(), y, strict=True)]
    df = spark.createDataFrame(rows, ["a", "b", "label"])
    model = AdaBoostBalanceClassifier(n_rounds=5).fit(df)
    expected = average_precision_score(y, model.trained.probability(X))
    assert RareEventEvaluator().evaluate(model.transform(df)) == pytest.approx(expected)
    assert RareEventEvaluator(metricName="g_mean").evaluate(model.transform(df)) > 0.5


def test_a_vector_assembled_in_another_order_is_refused(as_frame, table):
    usual, other = (
        VectorAssembler(inputCols=names, outputCol="features").transform(as_frame(table[:500]))
        for names in (["age", "risk"], ["risk", "age"])
    )
    model = AdaBoostBalanceClassifier(labelCol="fraud", n_rounds=2).fit(usual)
    assert model.transform(usual).count() == 500
    assert list(model.summary["importances"]) == ["risk", "age"]
    with pytest.raises(InputError, match="fitted on 'age', 'risk'"):
        model.transform(other)


def test_indexed_slots_are_categories_and_all_slots_have_names(as_frame, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(400, size=30_000), "a": rng.normal(size=30_000)})
    table["label"] = (rng.random(30_000) < np.where(table["shop"] % 13 == 0, 0.4, 0.01)).astype(int)
    table = table.astype({"shop": str})
    train, later = table[:20_000], table[20_000:]
    stages = [
        StringIndexer(inputCol="shop", outputCol="index"),
        VectorAssembler(inputCols=["index", "a"], outputCol="features"),
        AdaBoostBalanceClassifier(),
    ]
    Pipeline(stages=stages).fit(as_frame(train)).save(str(tmp_path / "m"))
    pipeline = PipelineModel.load(str(tmp_path / "m"))
    scored, model = pipeline.transform(as_frame(later)), pipeline.stages[-1]
    as_text = sklearn.AdaBoostBalanceClassifier().fit(train, train["label"]).predict_proba(later)
    expected = average_precision_score(later["label"], as_text[:, 1])
    assert average_precision_score(later["label"], chances(scored)) > 0.9 * expected
    assert list(model.summary["importances"]) == ["index", "a"]
    assert (model.numFeatures, np.argmax(model.featureImportances)) == (2, 0)
    vectors = np.array([row.features for row in scored.collect()])
    for form in (vectors, {"features": vectors.tolist()}):
        assert (model.trained.probability(form) == chances(scored)).all()


def test_params():
    estimator = (
        AdaBoostBalanceClassifier(featuresCol=["a", "b"], n_rounds=np.int64(3))
        .setMaxDepth(2)
        .setWeightCol("w")
    )
    assert (estimator.getFeatures(), estimator.getNRounds(), estimator.getMaxDepth()) == (
        ["a", "b"],
        3,
        2,
    )
    assert "n_rounds: Trees in each partition" in estimator.explainParams()
    with pytest.raises(InputError, match="did you mean 'n_rounds'"):
        AdaBoostBalanceClassifier(n_round=3)


def test_one_folder_serves_spark_and_scikit_learn(as_frame, table, fitted, saved, tmp_path):
    model, expected = AdaBoostBalanceModel.load(str(saved)), fitted.predict_proba(table)
    assert (chances(model.transform(as_frame(table))) == expected[:, 1]).all()
    model.save(str(tmp_path / "again"))
    model.setGoal("recall=0.9").write().overwrite().save(str(tmp_path / "again"))
    assert (
        sklearn.AdaBoostBalanceClassifier.load(tmp_path / "again").predict_proba(table) == expected
    ).all()
    assert oss_spark.load(tmp_path / "again").summary["goal"] == "recall=0.9"


def test_a_tuned_pipeline_saves_and_loads(as_frame, table, tmp_path):
    df, estimator = as_frame(table[:800]), AdaBoostBalanceClassifier(labelCol="fraud")
    pipeline = Pipeline(
        stages=[VectorAssembler(inputCols=["age", "risk"], outputCol="features"), estimator]
    )
    search = {
        "estimatorParamMaps": ParamGridBuilder().addGrid(estimator.n_rounds, [1, 10]).build(),
        "evaluator": RareEventEvaluator(labelCol="fraud"),
    }
    tuned = CrossValidator(estimator=pipeline, numFolds=2, parallelism=2, **search).fit(df)
    tuned.save(str(tmp_path / "tuned"))
    tuned.bestModel.save(str(tmp_path / "best"))
    pipeline.save(str(tmp_path / "unfitted"))
    for loaded in (
        CrossValidatorModel.load(str(tmp_path / "tuned")),
        PipelineModel.load(str(tmp_path / "best")),
    ):
        assert (chances(loaded.transform(df)) == chances(tuned.transform(df))).all()
    assert Pipeline.load(str(tmp_path / "unfitted")).getStages()[1].getLabelCol() == "fraud"
    assert (
        min(TrainValidationSplit(estimator=pipeline, seed=0, **search).fit(df).validationMetrics)
        > 0.1
    )


def test_one_versus_rest(vectors, tmp_path):
    df, X, _ = vectors
    grades = np.digitize(X[:, 0], [-1, 1])
    df = df.sparkSession.createDataFrame(
        [(Vectors.dense(x), float(g)) for x, g in zip(X, grades, strict=True)], df.columns
    )
    OneVsRest(classifier=AdaBoostBalanceClassifier(n_rounds=10)).fit(df).save(str(tmp_path / "m"))
    predicted = [
        row.prediction for row in OneVsRestModel.load(str(tmp_path / "m")).transform(df).collect()
    ]
    assert (predicted == grades).mean() > 0.95


def test_transform_is_lazy_and_keeps_any_column(as_frame, table, saved):
    model = AdaBoostBalanceModel.load(str(saved))
    df = as_frame(table[:20]).withColumns({
        "a.b `c`": F.create_map(F.lit("k"), F.array(F.lit(1))),
        "bytes": F.lit(b"\0\1"),
        "nested": F.struct("at", F.lit(None).cast("decimal(38,9)")),
    })  # fmt: skip
    assert_df_equality(model.transform(df).drop("rawPrediction", "probability", "prediction"), df)
    assert "prediction" in model.transform(df.where(F.raise_error("scanned").isNull())).columns
    with pytest.raises(InputError, match="already has a column 'prediction'"):
        model.transform(model.transform(df).drop("rawPrediction", "probability"))


def test_a_file_stream_is_scored(spark, as_frame, table, fitted, saved, tmp_path):
    df = as_frame(table[:50])
    df.write.parquet(str(tmp_path / "in"))
    scored = AdaBoostBalanceModel.load(str(saved)).transform(
        spark.readStream.schema(df.schema).parquet(str(tmp_path / "in"))
    )
    writer = scored.writeStream.option("checkpointLocation", str(tmp_path / "state")).trigger(
        availableNow=True
    )
    writer.start(str(tmp_path / "out"), "parquet").awaitTermination()
    assert (
        chances(spark.read.parquet(str(tmp_path / "out"))) == fitted.predict_proba(table[:50])[:, 1]
    ).all()


def test_rows_that_change_on_every_read_give_one_consistent_fit(as_frame, table):
    coin = F.udf(
        lambda: bool(np.random.default_rng().random() < 0.5), "boolean"
    ).asNondeterministic()
    df = as_frame(table).where(coin())
    summary = AdaBoostBalanceClassifier(labelCol="fraud", random_folds=True).fit(df).summary
    assert sum(part["held_out_rows"] for part in summary["partitions"]) == summary["rows"]


def test_fit_is_a_good_guest(spark, as_frame, table):
    df, before = as_frame(table[:500]).persist(), spark.sql("SET").collect()
    AdaBoostBalanceClassifier(labelCol="fraud", n_rounds=1).fit(df)
    assert df.storageLevel.useMemory
    assert spark.sql("SET").collect() == before


def test_a_fault_found_on_an_executor_is_one_sentence(as_frame, table):
    with pytest.raises(InputError, match=r"^The weights in 'risk' must"):
        AdaBoostBalanceClassifier(labelCol="fraud", weightCol="risk").fit(as_frame(table))


def test_numbers_that_travel_as_arrays_keep_their_nulls_and_names(spark):
    rng, kinds = np.random.default_rng(0), ["double", "float", "long", "int", "short", "byte"]
    values = rng.integers(-9, 9, (400, 24))
    rows = [[None if v == 0 and i % 3 else int(v) for v in row] for i, row in enumerate(values)]
    names = [f"x {place}" for place in range(24)]
    df = spark.createDataFrame(rows, ", ".join(f"`{name}` long" for name in names))
    df = df.select(*(df[name].cast(kinds[place % 6]) for place, name in enumerate(names)))
    df = df.withColumn(
        "label", (F.coalesce("x 2", F.lit(9)) + F.coalesce("x 7", F.lit(0)) > 9).cast("int")
    )
    table = pd.DataFrame(rows, columns=names, dtype=float)
    local = sklearn.AdaBoostBalanceClassifier().fit(table, df.toPandas()["label"])
    scored = AdaBoostBalanceClassifier().fit(df).transform(df)
    assert (chances(scored) == local.predict_proba(table)[:, 1]).all()


def test_evaluation_reasons_and_drift_equal_scikit_learns(as_frame, fitted, saved):
    new, model = payments(1000, seed=1), AdaBoostBalanceModel.load(str(saved))
    df = as_frame(new)
    assert model.evaluate(df) == fitted.evaluate(new, new["fraud"])
    assert model.evaluate(df)["roc_auc"] == pytest.approx(
        roc_auc_score(new["fraud"], fitted.predict_proba(new)[:, 1])
    )
    assert model.drift(df) == fitted.drift(new)
    reasons = [row.asDict(recursive=True)["reasons"] for row in model.explain(df, 2).collect()]
    assert reasons == fitted.explain(new, 2)


def test_vectors_that_start_with_nulls_give_the_same_model_in_any_order(spark):
    X, y = blobs(400, 3)
    rows = [(Vectors.dense(x) if i >= 150 else None, int(y[i])) for i, x in enumerate(X)]
    frames = (spark.createDataFrame(own, ["features", "label"]) for own in (rows, rows[::-1]))
    first, second = (AdaBoostBalanceClassifier(n_rounds=5).fit(df).trained for df in frames)
    assert (first.probability(X) == second.probability(X)).all()


def test_a_vector_that_was_read_from_parquet_is_scored(spark, vectors, tmp_path):
    df, X, _ = vectors
    df.coalesce(1).write.parquet(str(tmp_path / "stored"))
    stored = spark.read.parquet(str(tmp_path / "stored"))
    model = AdaBoostBalanceClassifier(n_rounds=5).fit(stored)
    assert (chances(model.transform(stored)) == model.trained.probability(X)).all()


def test_a_platform_may_forbid_persist(as_frame, table, fitted, saved, monkeypatch):
    """No Spark that can be installed does, so the refusal is put in by hand."""

    def refuse(_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported")

    df = as_frame(table)
    monkeypatch.setattr(type(df), "persist", refuse)
    figures = AdaBoostBalanceModel.load(str(saved)).evaluate(df)
    assert figures["average_precision"] == pytest.approx(
        average_precision_score(table["fraud"], fitted.predict_proba(table)[:, 1])
    )
    assert RandomUnderSampler(labelCol="fraud").resample(df).count() == 2 * table["fraud"].sum()


def test_assembled_columns_can_be_constrained_explained_and_judged_by(as_frame, table):
    rows = VectorAssembler(inputCols=["abroad", "risk"], outputCol="features").transform(
        as_frame(table)
    )
    options = {"labelCol": "fraud", "n_rounds": 10, "increasing": ["risk"]}
    model = AdaBoostBalanceClassifier(**options).fit(rows)
    assert model.summary["settings"]["increasing"] == ["features[1]"]
    riskiest = model.explain(rows, 1).orderBy(F.desc("risk")).first()
    assert riskiest.reasons[0].sentence == f"risk is {riskiest.risk}, which raises the risk"
    result = model.evaluate(rows, by="abroad", score_col="risk")
    assert (result["by"], result["score_col"]["name"], len(result["segments"])) == (
        "abroad",
        "risk",
        2,
    )
