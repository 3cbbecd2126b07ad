import base64
import json
import os
import re
import shlex
import shutil
from contextlib import chdir, contextmanager, redirect_stdout
from io import StringIO
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import oss_spark
from oss_spark.cli.main import main
from oss_spark.report import write_report
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import blobs, payments

pytestmark = pytest.mark.system
MARKUP = "</script><b>"
LONG = "a_column_with_a_very_long_name_" * 4
MODEL = "it's a $model"
NOTHING = "\N{EN DASH}"
PHONE, DESK = (390, 800), (1280, 900)
A4 = {"portrait": (688, 1016), "landscape": (1016, 688)}  # inside the margins, in pixels


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path, size=DESK):
        self.browser.get("about:blank")
        self.resize(size)
        self.browser.get(path.as_uri())
        return self

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def texts(self, selector):
        return self.each(selector, "own.textContent.trim()")

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(own => {expression})"
        return self.browser.execute_script(script, selector)

    def number(self, selector):
        return float(self.text(selector).replace(",", "").rstrip("%"))

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)

    def overflow(self):
        """How far the page, or anything on it, sticks out at the right."""
        rights = self.each("body *", "own.getBoundingClientRect().right")
        width, scrolled = self.each("html", "[own.clientWidth, own.scrollWidth]")[0]
        return max(*rights, scrolled) - width

    @contextmanager
    def on_paper(self):
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run "
    flags += "disable-background-networking disable-component-update disable-sync "
    flags += "disable-features=BackForwardCache"  # so that Back loads the page anew
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser):
    yield Page(browser)
    assert browser.get_log("browser") == []


def run(folder, *arguments):
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        assert main([*arguments, "--json"]) == 0
    return json.loads(printed.getvalue())


def hostile(n_rows, seed):
    """With 25 columns, and with names that are long or look like markup."""
    rows, rng = payments(n_rows, seed), np.random.default_rng(seed)
    noise = pd.DataFrame(rng.normal(size=(n_rows, 19))).add_prefix("noise")
    rows["channel"] = rows["channel"].replace({"phone": MARKUP, "shop": LONG})
    return pd.concat([noise, rows], axis=1).rename(columns={"risk": MARKUP, "abroad": LONG})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model, and later rows with a rival's scores, in which the channel "café" is all noise."""
    folder, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    hostile(6000, 0).to_parquet(folder / "train.parquet")
    rows = hostile(8000, 1)
    rows["old"] = rows[MARKUP] + rng.normal(size=len(rows))
    is_noise = rows["channel"] == "café"
    rows.loc[is_noise, "fraud"] = rng.permutation(rows["fraud"][is_noise])
    rows.assign(fraud=rows["fraud"].mask(rows.index < 7)).to_parquet(folder / "test.parquet")
    train = "train", "train.parquet", "--label", "fraud", "--time-col", "at"
    run(folder, *train, "--model", MODEL, "--report", "train.html", "--goal", "precision>=0.99")
    return folder


@pytest.fixture(scope="module")
def result(folder):
    options = "--by", "channel", "--score-col", "old", "--goal", "f1", "--report", "r.html"
    return run(folder, "evaluate", "test.parquet", "--model", MODEL, *options)


@pytest.fixture
def report(page, folder, result):
    return page.open(folder / "r.html")


def page_of(table, path, **options):
    model = AdaBoostBalanceClassifier(**options).fit(table.iloc[:, :-1], table.iloc[:, -1]).model_
    write_report(path, model)
    return model


def test_the_page_draws_offline_shows_text_as_text_and_follows_the_slider(page, table, tmp_path):
    rows = table.assign(fraud=table["fraud"].map({0: "no", 1: MARKUP}))
    summary = page_of(rows.rename(columns={"risk": MARKUP}), tmp_path / "r.html").summary
    page.open(tmp_path / "r.html")
    assert page.browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert [width > 0 for width in page.each("path.model", "own.getBBox().width")] == [True] * 4
    assert MARKUP in page.text("h1")
    assert MARKUP in page.text("#columns")
    assert page.texts("b") == []
    assert (page.text("#precision"), page.text("#recall")) == tuple(
        f"{summary['held_out'][name]:.1%}" for name in ("precision", "recall")
    )

    n_rows, n_positives = summary["held_out"]["rows"], summary["held_out"]["positives"]
    page.find("#slider").send_keys(Keys.HOME)
    assert (page.text("#alerts"), page.text("#recall"), page.text("#cost")) == (
        f"{n_rows:,}",
        "100.0%",
        f"{n_rows - n_positives:,}",
    )
    assert page.each("#roc-dot", "[own.getAttribute('cx'), own.getAttribute('cy')]") == [
        ["100%", "0%"]
    ]


def test_its_size_does_not_follow_the_rows(table, tmp_path):
    page_of(table, tmp_path / "small.html")
    page_of(payments(300_000), tmp_path / "large.html")
    assert (tmp_path / "large.html").stat().st_size - (
        tmp_path / "small.html"
    ).stat().st_size < 30_000


def test_segments_the_rival_and_evaluates_notes_are_on_the_page(report, result):
    assert report.texts("#segments tbody th") == [MARKUP, LONG, "café weakest", "web", "(missing)"]
    assert report.texts("#segments td[data-heading=Rows]") == [
        f"{part['rows']:,}" for part in result["segments"]
    ]
    assert "clearly below" in report.text("#segments header")
    assert report.texts("#curves li.rival") == ["old", "old"]
    assert (
        report.each("#curves path.rival", "own.getAttribute('d')")
        != report.each("#curves path.model", "own.getAttribute('d')")[:2]
    )
    assert [width > 200 for width in report.each("#curves path.rival", "own.getBBox().width")] == [
        True
    ] * 2
    difference = result["score_col"]["difference"]
    shown = re.findall(r"-?\d\.\d+", report.text("#difference"))
    expected = difference["average_precision"], *difference["intervals"]["average_precision"]
    assert list(map(float, shown)) == pytest.approx(expected, abs=0.005)
    assert report.text("#difference").startswith("The model is better")
    assert "7" in result["notes"][0]
    assert result["notes"][0] in report.texts("#notes li")
    assert report.texts("b") == []


def test_it_records_the_data_the_dates_and_the_saved_models_id(report, folder, result):
    about = run(folder, "inspect", "--model", MODEL)
    assert report.text("#model-id") == about["id"]
    for fact in ("train.parquet", "6,000 rows", "2024-01-01 to 2024-04-29", about["validation"]):
        assert fact in report.text("#training")
    for fact in ("test.parquet", "7,993 rows", result["periods"][-1]["period"]):
        assert fact in report.text("#evaluated")


def test_time_is_shown_as_evaluate_gave_it(report, result):
    assert report.texts("#periods td[data-heading=Alerts]") == [
        f"{part['alerts']:,}" for part in result["periods"]
    ]
    lefts = report.each("#alerts-over-time circle.model", "own.cx.baseVal.value")
    depths = report.each("#alerts-over-time circle.model", "own.cy.baseVal.value")
    assert lefts == sorted(set(lefts))
    assert np.corrcoef(depths, [part["alerts"] for part in result["periods"]])[0, 1] < -0.999


def test_what_comes_from_training_says_so(report, folder):
    def sources():
        return dict(report.each("h2 + .source", "[own.closest('section').id, own.textContent]"))

    of_training = {name for name, source in sources().items() if source == "From training"}
    assert of_training == {"columns", "training"}
    assert set(sources().values()) == {"From training", "Evaluated rows"}
    report.open(folder / "train.html")
    assert all(source.startswith("From training") for source in sources().values())
    assert "cannot support the goal" in report.text("#notes")


def test_the_cheapest_threshold_is_one_click_away_and_its_command_applies_it(report, folder):
    report.type("#alarm-cost", "5")
    report.type("#miss-cost", "200")
    report.find("#to-cheapest").click()
    rows = pd.read_parquet(folder / "test.parquet").dropna(subset="fraud")
    scores, y = oss_spark.load(folder / MODEL).probability(rows), rows["fraud"].to_numpy() == 1
    costs = [5 * (scores[~y] >= own).sum() + 200 * (scores[y] < own).sum() for own in scores[y]]
    assert report.number("#cost") == min(costs)
    assert "The goal cost=5:200 takes 0.0244 instead" in report.text("#cheapest")

    program, *arguments = shlex.split(report.text("#command"))
    retuned = run(folder, *arguments)["model"]
    found = run(folder, "evaluate", "test.parquet", "--model", retuned)
    assert (program, found["alerts"]) == ("oss-spark", report.number("#alerts"))
    assert 5 * found["confusion"]["false_positives"] + 200 * found["confusion"][
        "false_negatives"
    ] == min(costs)


@pytest.mark.parametrize("most", [10, 100, 1000, 5000])
def test_the_box_of_alerts_finds_a_threshold_that_keeps_to_it(report, folder, most):
    report.type("#most-alerts", str(most))
    names = {"model": oss_spark.load(folder / MODEL)}
    exec(report.text("#python"), names)
    rows = pd.read_parquet(folder / "test.parquet").dropna(subset="fraud")
    assert 0.9 * most <= names["model"].predict(rows).sum() == report.number("#alerts") <= most


def test_a_goal_is_quoted_for_the_shell(page, folder):
    command = page.open(folder / "train.html").text("#command")
    assert command.endswith("--goal 'precision>=0.99'")


def test_it_agrees_with_itself_after_back(report, folder):
    def state():
        return report.each("input", "own.value"), report.text("#chooser")

    at_first = state()
    report.type("#miss-cost", "200")
    report.find("#slider").send_keys(Keys.LEFT * 20)
    chosen = state()
    report.browser.get((folder / "train.html").as_uri())
    report.browser.back()
    assert state() == chosen != at_first
    report.find("#to-saved").click()
    assert report.find("#slider").get_property("value") == at_first[0][0]


@pytest.mark.parametrize("orientation", A4)
def test_on_paper_nothing_is_cut_and_no_heading_is_stranded(page, folder, result, orientation):
    def n_sheets():
        paper = {"paperWidth": 8.27, "paperHeight": 11.69, "landscape": orientation == "landscape"}
        pdf = base64.b64decode(page.browser.execute_cdp_cmd("Page.printToPDF", paper)["data"])
        return len(re.findall(rb"/Type /Page\b", pdf))

    from_wide_window = page.open(folder / "r.html") and n_sheets()
    assert 3 < from_wide_window == (page.open(folder / "r.html", PHONE) and n_sheets()) < 15
    assert page.each("details", "own.open") == [True]
    width, height = A4[orientation]
    page.resize((width, height))
    with page.on_paper():
        assert page.overflow() <= 0
        # A script cannot see sheets, so columns of their size stand in: the same rules break both.
        sheets = f"columns: {width}px; column-gap: 0; column-fill: auto; width: {width}px; height: {height}px"
        page.each("main", f"own.style = '{sheets}'")
        is_cut = "own.getClientRects().length > 1 && own.textContent"
        assert list(filter(None, page.each("figure, article, tbody tr", is_cut))) == []
        sheet = f"(own => Math.floor((own.getClientRects()[0].left + 1) / {width}))"
        first = "querySelector('figure, article, tbody tr, dl > div')"
        follower = f"own.nextElementSibling.{first} ?? own.nextElementSibling"
        headings = page.each(
            "section:not(#chooser) > header", f"[{sheet}(own), {sheet}({follower})]"
        )
    assert [own for own, _ in headings] == [following for _, following in headings]
    assert headings[-1][0] > 2


def test_a_phone_shows_everything_and_a_swipe_over_a_chart_scrolls(page, folder, result):
    page.open(folder / "r.html", PHONE).find("summary").click()
    assert page.overflow() <= 0
    page.each("#roc", "own.scrollIntoView()")
    top, drawn = page.each("html", "own.scrollTop")[0], page.each("#roc", "own.innerHTML")
    for kind, y in [
        ("touchStart", 250),
        *(("touchMove", y) for y in range(230, 40, -20)),
        ("touchEnd", None),
    ]:
        points = [{"x": 200, "y": y}] if y else []
        page.browser.execute_cdp_cmd(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points}
        )
    WebDriverWait(page.browser, 20).until(
        lambda _: page.each("html", "own.scrollTop")[0] > top + 100
    )
    assert page.each("#roc", "own.innerHTML") == drawn


def test_every_column_is_listed_legibly_and_in_full(page, folder, result):
    importances = oss_spark.load(folder / MODEL).summary["importances"]
    page.open(folder / "r.html", PHONE)
    assert page.texts("#columns h3 > :first-child") == [
        name for name in importances if importances[name]
    ]
    assert len(page.texts("#columns h3")) > 15
    assert all(name in page.text("#columns") for name in importances)
    assert page.text("#columns article p").startswith("Higher values raise the risk")
    assert min(page.each("#columns *", "parseFloat(getComputedStyle(own).fontSize)")) >= 12
    assert max(page.each("#columns :is(h3, th)", "own.scrollWidth - own.clientWidth")) <= 0


def test_selection_is_a_fact_of_training_and_says_if_it_removed_nothing(report, table, tmp_path):
    assert "Selection" in report.text("#training")
    page_of(table, tmp_path / "r.html", selection="none")
    assert "removed no rows" in report.open(tmp_path / "r.html").text("#training")
    assert "Kept" not in report.text("body")


@pytest.mark.parametrize("cost", ["-5", "0", ""])
def test_a_bad_cost_is_refused(report, cost):
    report.type("#miss-cost", cost)
    assert report.text("#problem") == "Each cost must be a number above 0."
    assert (report.text("#cost"), report.text("#cheapest")) == (NOTHING, "")
    assert not report.find("#to-cheapest").is_enabled()
    report.type("#miss-cost", "20")
    assert (report.text("#problem"), report.number("#cost") > 0) == ("", True)


def test_with_no_alerts_there_is_no_precision(report, folder):
    report.type("#most-alerts", "-1")
    assert "whole number" in report.text("#problem")
    report.type("#most-alerts", "0")
    assert (report.text("#alerts"), report.text("#precision")) == ("0", NOTHING)
    options = "--goal", "threshold=1", "--report", "none.html"
    run(folder, "evaluate", "test.parquet", "--model", MODEL, *options)
    assert report.open(folder / "none.html").texts("#result-precision dd") == [NOTHING, "no alerts"]


def test_a_screen_reader_hears_the_threshold_and_not_its_index(report):
    report.find("#slider").send_keys(Keys.LEFT)
    spoken = report.find("#slider").get_attribute("aria-valuetext")
    assert spoken.startswith(f"{report.text('#threshold')}: {report.text('#alerts')} alerts")
    assert all(
        own.accessible_name
        for own in report.browser.find_elements("css selector", "input, figure > svg")
    )


def test_a_rate_of_1_in_10_000_has_ticks_that_tell_it_apart(page, tmp_path):
    X, y = blobs(300_000, 3, share=1e-4)
    page_of(pd.DataFrame(X).add_prefix("x").assign(y=y), tmp_path / "r.html")
    ticks = page.open(tmp_path / "r.html").texts("#calibration text.x")
    rates = [float(tick.rstrip("%")) for tick in ticks]
    assert len(set(rates)) == len(rates) > 1
    assert 0 < min(rates) <= 0.01
    boxes = page.each("#calibration text.x", "own.getBoundingClientRect()")
    assert all(left["right"] < right["left"] for right, left in pairwise(boxes))
    assert "(0.010%)" in page.text("#result")


def test_money_and_a_capacity_are_shown_as_evaluate_gave_them(page, folder):
    options = "--goal", "cost=5:amount", "--capacity", "2/day", "--report", "money.html"
    found = run(folder, "evaluate", "test.parquet", "--model", MODEL, *options)
    page.open(folder / "money.html")
    assert page.number("#saved") == round(found["saved"])
    assert f"That gives {found['alerts']:,} alerts" in page.text("#result")
    assert len(page.texts("#saved-over-time circle")) == len(found["periods"]) == 120
    assert not page.find("#to-saved").is_displayed()
    assert "would replace the model's goal" in page.text("#chooser")


def test_constrained_columns_are_marked(page, table, tmp_path):
    page_of(table, tmp_path / "r.html", increasing=["risk"], decreasing=["age"])
    marked = page.open(tmp_path / "r.html").texts("#columns h3 > :has(.mark)")
    assert marked == ["risk constrained: increasing", "age constrained: decreasing"]
