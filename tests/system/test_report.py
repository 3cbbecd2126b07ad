import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from oss_spark.report import write_page
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import payments

pytestmark = pytest.mark.system
MARKUP = "</script><b>"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run "
    flags += "disable-background-networking disable-component-update disable-sync"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def page_of(table, path):
    model = AdaBoostBalanceClassifier().fit(table.iloc[:, :-1], table.iloc[:, -1]).model_
    write_page(path, model, model.held_out, is_held_out=True)
    return model


def test_the_page_draws_offline_shows_text_as_text_and_follows_the_slider(browser, table, tmp_path):
    hostile = table.assign(fraud=table["fraud"].map({0: "no", 1: MARKUP})).rename(
        columns={"risk": MARKUP}
    )
    summary = page_of(hostile, tmp_path / "r.html").summary
    browser.get((tmp_path / "r.html").as_uri())

    def text(id_):
        return browser.find_element("id", id_).text

    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert len(browser.find_elements("css selector", ".js-plotly-plot")) == 6
    assert MARKUP in text("title")
    assert MARKUP in text("importances")
    assert browser.find_elements("tag name", "b") == []
    assert (text("precision"), text("recall")) == tuple(
        f"{summary['held_out'][name]:.1%}" for name in ("precision", "recall")
    )

    n_rows, n_positives = summary["held_out"]["rows"], summary["held_out"]["positives"]
    browser.find_element("id", "slider").send_keys(Keys.HOME)
    assert (text("alerts"), text("recall"), text("cost")) == (
        f"{n_rows:,}",
        "100.0%",
        f"{n_rows - n_positives:,}",
    )


def test_its_size_does_not_follow_the_rows(table, tmp_path):
    page_of(table, tmp_path / "small.html")
    page_of(payments(300_000), tmp_path / "large.html")
    assert (tmp_path / "large.html").stat().st_size - (
        tmp_path / "small.html"
    ).stat().st_size < 30_000
