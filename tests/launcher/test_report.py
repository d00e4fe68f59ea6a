"""report.html, in a real browser with no network."""

import json
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from support import choice, wait_until

UNIT = {"uniform": [0, 1]}


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "window-size=1280,2400",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def show(sweep, browser):
    def open_report():
        before = {path: path.read_bytes() for path in sweep.directory.rglob("*") if path.is_file()}
        sweep.command("report", sweep.directory)
        assert all(path.read_bytes() == data for path, data in before.items())
        browser.get((sweep.directory / "report.html").as_uri())
        wait_until(lambda: browser.find_elements("css selector", ".tick"), 20)
        assert "NaN" not in browser.find_element("tag name", "main").get_attribute("innerHTML")
        return browser.find_element("tag name", "main").text

    yield open_report
    assert browser.get_log("browser") == []


def column(browser, index):
    script = f"return [...document.querySelectorAll('tbody tr')].map(row => row.cells[{index}].textContent)"
    return browser.execute_script(script)


def test_importance_brushing_and_sorting_with_10000_trials(sweep, browser, show):
    source = """
        import math
        def train(trial):
            a, b = math.log10(trial.params["a"]), trial.params["b"]
            return 2 * a + 15**0.5 * (b - 0.5) ** 2
    """
    params = {"c": choice("x", "y", "z"), "b": UNIT, "a": {"loguniform": [0.1, 1]}}
    sweep.python(
        source, sweep={"trials": 10_000}, params=params, search={"algorithm": "random"}
    ).run()
    text = show()
    # The variances of the two terms are 4/12 and 1/12.
    shares = {name: int(share) for name, share in re.findall(r"^(\w)\n(\d+)%$", text, re.M)}
    assert shares == pytest.approx({"a": 80, "b": 20, "c": 0}, abs=4)
    assert re.findall(r"at the (\w+) edge of the range of (\w)", text) == [("low", "a")]
    assert f"hpsweep replay {sweep.directory} {sweep.best()['trial']}" in text
    assert column(browser, 0)[0] == str(sweep.best()["trial"])

    axis = browser.find_elements("css selector", ".brush .overlay")[0]
    ActionChains(browser).move_to_element_with_offset(
        axis, 0, -125
    ).click_and_hold().move_by_offset(0, 60).release().perform()
    chosen = sweep.trials("params_c").count("z")
    assert set(column(browser, 4)) == {"z"}
    assert browser.find_element("id", "count").text.startswith(f"{chosen} of 10000")
    assert browser.find_element("id", "curves").get_attribute("data-shown") == str(chosen)
    browser.find_elements("tag name", "th")[5].click()
    values = list(map(float, column(browser, 5)))
    assert values == sorted(values)


def test_markup_stays_text(sweep, browser, show):
    evil = "</script><img src=x onerror=alert(1)><!--"
    source = f"""
        def train(trial):
            trial.report({{{evil!r}: float("nan") if trial.id == 2 else trial.id}})
            assert trial.id, {evil!r}
    """
    params = {json.dumps(evil): choice(evil, "@data", 3)}
    sweep.python(
        source, sweep={"name": evil, "metric": evil, "directory": "runs/sweep"}, params=params
    ).run()
    assert f"AssertionError: {evil}" in show()
    assert browser.find_element("tag name", "h1").text == evil
    assert column(browser, 4) == ["@data", evil, "3"]
    assert browser.find_elements("tag name", "img") == []


def test_one_model_without_a_metric(sweep, show):
    sweep.write(sweep={"metric": None, "mode": None, "epochs": 3}).run()
    assert "Learning curves" in show()


@pytest.mark.parametrize("fault", ["hang", "nan"])
def test_no_trial_has_a_score(sweep, show, fault):
    run = sweep.write(sweep={"trials": 3}, params={"loss": UNIT, "fault": fault}).start()
    sweep.await_records("started" if fault == "hang" else "closed")
    run.kill()
    assert "No trial has a score yet" in show()


def test_pbt_shows_its_lineage(sweep, browser, show):
    sweep.write(
        sweep={"trials": 4, "epochs": 20}, params={"loss": UNIT}, scheduler={"algorithm": "pbt"}
    ).run()
    show()
    assert len(browser.find_elements("css selector", "#lineage canvas")) == 2


def test_the_front_is_drawn_and_infeasible_trials_come_last(sweep, browser, show):
    source = """
        def train(trial):
            x, y = trial.params["x"], trial.params["y"]
            return {"loss": x, "size": 1 - x + y, "memory": 100 * (1 - x)}
    """
    keys = {"metric": ["loss", "size"], "mode": ["min", "min"], "constraints": {"memory": "<= 70"}}
    sweep.python(
        source,
        sweep={**keys, "trials": 60},
        params={"x": UNIT, "y": UNIT},
        search={"algorithm": "sobol"},
    ).run()
    text = show()
    assert f"on the front ({len(sweep.table('pareto.csv'))})" in text
    assert f"Best configuration: trial {sweep.best()['trial']}" in text
    assert column(browser, 0)[0] == str(sweep.best()["trial"])
    feasible = sweep.trials("feasible").count("true")
    assert column(browser, 6) == ["yes"] * feasible + ["no"] * (60 - feasible)
