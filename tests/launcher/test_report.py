"""report.html, in a real browser with no network."""

import json
import re
import shutil
import statistics
from xml.etree import ElementTree

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from support import DOUBLES, HPSWEEP, ROOT, choice, wait_until

UNIT = {"uniform": [0, 1]}

# The labels that leave their plot, the neighbours on an axis that overlap, the elements that cut
# their text off, and the page itself if it is wider than the window.
CLIPPED = """
    const faults = [], box = (it) => it.getBoundingClientRect();
    for (const label of document.querySelectorAll("svg text")) {
        const [own, plot] = [box(label), box(label.closest("svg"))];
        if (["left", "top"].some((side) => own[side] < plot[side] - 0.5) ||
            ["right", "bottom"].some((side) => own[side] > plot[side] + 0.5))
            faults.push(`outside: ${label.textContent}`);
        const next = label.parentNode.nextSibling?.matches(".tick") && box(label.parentNode.nextSibling.querySelector("text"));
        if (next && !label.matches(".slanted") && own.left < next.right && next.left < own.right &&
            own.top < next.bottom && next.top < own.bottom) faults.push(`overlaps: ${label.textContent}`);
    }
    for (const it of document.querySelectorAll("html, section, dialog, .title, th, td, dt, dd, p, code"))
        if (it.scrollWidth > it.clientWidth + 1) faults.push(`too wide: ${it.tagName} ${it.textContent.slice(0, 40)}`);
    return faults;
"""
PIXELS = """
    const [canvas] = arguments, {width, height} = canvas;
    const copy = new OffscreenCanvas(width, height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = copy.getImageData(0, 0, width, height).data;
"""
DRAWN = """return [...document.querySelectorAll("main .surface, dialog[open] .surface")].every(
    (it) => it.querySelector("svg").getAttribute("width") == it.clientWidth)"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, sweep, browser):
        self.sweep, self.browser = sweep, browser

    def open(self, *more, width=1280):
        directory = self.sweep.directory
        before = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
        self.path = self.sweep.folder / self.sweep.command("report", directory, *more).out.strip()
        assert all(path.read_bytes() == data for path, data in before.items())
        self.browser.set_window_size(width, 1200)
        self.browser.get(self.path.as_uri())
        return self.text()

    def text(self, selector="main"):
        """Every look at the page also checks its labels."""
        wait_until(lambda: self.browser.execute_script(DRAWN), 20)
        assert self.browser.execute_script(CLIPPED) == []
        assert not re.search("NaN|undefined", self.find(selector).get_attribute("innerHTML"))
        return self.find(selector).get_attribute("innerText")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def column(self, title, card="trials"):
        script = """const [card, title] = arguments, table = document.querySelector(`#${card} table`);
            const index = [...table.rows[0].cells].findIndex((it) => it.textContent === title);
            return [...table.tBodies[0].rows].map((row) => row.cells[index].textContent)"""
        return self.browser.execute_script(script, card, title)

    def choose(self, card, menu, option):
        Select(self.find(f'#{card} select[name="{menu}"]')).select_by_visible_text(option)

    def shown(self, card):
        return int(self.find(f"#{card}").get_attribute("data-shown"))

    def pointer_at(self, element, x, y):
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(element, x, y)

    def darkness(self, card, x, y):
        """Of the plot's pixel at those shares of its width and height, from 0 to 255."""
        green = f"pixels[4 * (Math.round({y} * height) * width + Math.round({x} * width)) + 1]"
        canvas = self.find(f"#{card} canvas")
        return 255 - self.browser.execute_script(f"{PIXELS} return {green}", canvas)

    def drag(self, card, start, by):
        drag = self.pointer_at(self.find(f"#{card} svg"), *start).click_and_hold()
        drag.move_by_offset(*by).release().perform()

    def ticks(self, card):
        """The numbers along the first axis of the card's first plot."""
        script = "return [...arguments[0].querySelectorAll('text')].map((it) => it.textContent)"
        return list(map(float, self.browser.execute_script(script, self.find(f"#{card} svg > g"))))

    def press(self, card, text):
        self.browser.find_element("xpath", f"//*[@id='{card}']//button[.='{text}']").click()

    def click_orange_dot(self, card):
        script = """const at = new Uint32Array(pixels.buffer).indexOf(0xff006ae6);
            return [at % width - width / 2, at / width - height / 2]"""
        place = self.browser.execute_script(PIXELS + script, self.find(f"#{card} canvas"))
        self.pointer_at(self.find(f"#{card} svg"), *place).click().perform()


@pytest.fixture
def page(sweep, browser):
    yield Page(sweep, browser)
    assert browser.get_log("browser") == []


def test_importance_contour_brushing_and_sorting_with_10000_trials(sweep, page):
    source = """
        import math
        def train(trial):
            a, b = math.log10(trial.params["a"]), trial.params["b"]
            return 2 * a + 15**0.5 * (b - 0.5) ** 2
    """
    params = {"c": choice("x", "y", "z"), "b": UNIT, "a": {"loguniform": [0.1, 1]}}
    tables = {"trial": {"reuse": True}, "params": params, "search": {"algorithm": "random"}}
    run = sweep.python(source, sweep={"trials": 10_000}, **tables).run()
    text = page.open()
    # The variances of the two terms are 4/12 and 1/12.
    shares = {name: int(share) for name, share in re.findall(r"^(\w)\n(\d+)%$", text, re.M)}
    assert shares == pytest.approx({"a": 80, "b": 20, "c": 0}, abs=4)
    advice = re.search(r"What to do next:\n(.*)Results:", run.out, re.S)[1]
    assert "the low end of a," in advice and "c made almost no difference" in advice
    assert all(line.strip() in text for line in advice.splitlines())
    assert f"hpsweep replay {sweep.directory} {sweep.best()['trial']}" in text
    assert page.column("trial")[0] == str(sweep.best()["trial"])
    # The contour has a across and b up, and is darkest where the scores are best.
    best, worse, worst = (
        page.darkness("contour", *at) for at in ((0.3, 0.45), (0.3, 0.06), (0.9, 0.45))
    )
    assert best > worse > worst

    axis = page.find(".brush .overlay")
    page.pointer_at(axis, 0, -120).click_and_hold().move_by_offset(0, 60).release().perform()
    chosen = sweep.trials("params_c").count("z")
    assert set(page.column("c")) == {"z"}
    assert page.text("#count").startswith(f"{chosen:,} of 10,000")
    assert page.shown("parameters") == page.shown("front") == chosen
    page.find("#trials th:nth-child(6)").click()
    values = list(map(float, page.column("b")))
    assert values == sorted(values) and values[0] < 0.01


def test_markup_stays_text_and_long_names_fit_a_narrow_window(sweep, page):
    evil = "</script><img src=x onerror=alert(1)><!--" + "W" * 25
    source = f"""
        def train(trial):
            print({evil!r})
            trial.note(text={evil!r})
            for epoch in (1, 2):
                trial.report({{{evil!r}: float("nan") if trial.id == 2 else -1234567 - trial.id / 1e3}})
            assert trial.id > 1, {evil!r}
    """
    params = {json.dumps(evil): choice(evil, "@data", 3), "W" * 70: choice("a" + evil, "b" + evil)}
    sweep.python(
        source, sweep={"name": evil, "metric": evil, "directory": "runs/sweep"}, params=params
    ).run()
    assert re.search(f"2 trials failed: .*AssertionError: {re.escape(evil)}", page.open(width=500))
    assert page.text("h1") == evil
    assert page.column("text") == [evil] * 6
    page.find("header a").click()
    assert page.text("dialog pre").startswith(evil)
    assert page.browser.find_elements("tag name", "img") == []


def test_a_trials_details_and_the_consoles_rounding(sweep, page):
    values = [0.515625, 0.1234549999, 1.5e-5, 123456, -0.000123456, 99999.5, float("inf")]
    source = f"""
        def train(trial):
            print("a line\\n" * 2000 + "last words of", trial.id)
            for epoch in (1, 2):
                values = {{f"m{{i}}": float(it) for i, it in enumerate({list(map(str, values))})}}
                trial.report({{"loss": trial.params["x"] / epoch, **values}})
    """
    sweep.python(source, params={"x": choice(2, 1)}).run()
    page.open()
    assert [page.column(f"m{i}")[0] for i in range(len(values))] == [f"{it:.5g}" for it in values]
    page.click_orange_dot("parameters")
    text = page.text("dialog")
    assert "Trial 1: completed after 2 epochs" in text and "last words of 1" in text
    assert sweep.trials("code_version")[1] in text
    assert len(page.browser.find_elements("css selector", "dialog canvas")) == 7


def test_one_model_without_a_metric(sweep, page):
    sweep.write(sweep={"metric": None, "mode": None, "epochs": 3}).run()
    assert "Learning curves" in page.open()


@pytest.mark.parametrize("fault", ["hang", "nan", "throw"])
def test_no_trial_has_a_score(sweep, page, fault):
    run = sweep.write(sweep={"trials": 3}, params={"loss": UNIT, "fault": fault}).start()
    sweep.await_records("started" if fault == "hang" else "closed")
    run.kill()
    assert "No trial has a score yet" in page.open()


def test_pbt_shows_its_lineage(sweep, page):
    sweep.write(
        sweep={"trials": 4, "epochs": 20}, params={"loss": UNIT}, scheduler={"algorithm": "pbt"}
    ).run()
    page.open()
    assert len(page.browser.find_elements("css selector", "#lineage canvas")) == 2


def test_asha_compares_trials_at_one_rung(sweep, page):
    sweep.write(
        sweep={"trials": 40, "epochs": 9},
        params={"loss": UNIT},
        search={"algorithm": "random"},
        scheduler={"algorithm": "asha", "reduction": 3},
    ).run()
    assert "loss at epoch 1" in page.open()
    reached = sum(int(epochs) >= 3 for epochs in sweep.trials("epochs"))
    page.choose("parameters", "at", f"epoch 3 ({reached} trials)")
    assert page.shown("parameters") == reached < 40
    page.find("#trials input").send_keys("stopped")
    assert page.shown("curves") == sweep.trials("state").count("stopped")


def test_every_view_shows_progress_and_the_budget(sweep, page):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    source = """
        def train(trial):
            batch = trial.params["batch"]
            for tokens in range(batch, 6401, batch):
                trial.report(loss=batch / 100 + 100 / tokens, tokens=tokens)
    """
    tables = {
        "sweep": {"progress": "tokens", "max_progress": 6400, "budget": "2 core-hours"},
        "params": {"batch": choice(200, 400, 100, 800)},
        "search": {"algorithm": "grid"},
        "scheduler": {"algorithm": "asha", "grace": 800},
        "output": {"tensorboard": True},
    }
    run = sweep.python(source, **tables).run()
    assert [float(it) for it in sweep.trials("progress")] == [6400, 800, 6400, 800]
    assert (sweep.best()["trial"], sweep.best()["progress"]) == (2, 6400)
    status = sweep.status()
    assert (status["progress_done"], status["progress_unit"]) == (14400, "tokens")
    assert 0 < status["budget"]["spent"] < status["budget"]["total"] == 2
    for text in run.out, sweep.command("status", sweep.directory).out:
        assert "14,400 tokens in all" in text and "of 2 core-hours" in text
    events = EventAccumulator(str(sweep.directory / "tensorboard" / "1")).Reload()
    assert [it.step for it in events.Scalars("loss")] == [400, 800]
    assert "loss at 800 tokens" in page.open()
    assert page.column("tokens")[0] == "6,400"


def test_repeats_have_their_means_and_deviations(sweep, page):
    source = "def train(trial): return trial.params['x'] + trial.id ** 2 / 100"
    sweep.python(source, sweep={"repeats": 3}, params={"x": choice(7, 1)}).run()
    page.open()
    rows = sorted(sweep.trials(), key=lambda row: float(row["score"]))
    groups = [[float(row["score"]) for row in part] for part in (rows[:3], rows[3:])]
    assert page.column("mean", "repeats") == [f"{statistics.mean(it):.5g}" for it in groups]
    assert page.column("std", "repeats") == [f"{statistics.stdev(it):.5g}" for it in groups]


def test_the_front_is_drawn_and_infeasible_trials_come_last(sweep, page):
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
    text = page.open()
    assert f"the sweep's Pareto front ({len(sweep.table('pareto.csv'))})" in text
    assert f"Best configuration: trial {sweep.best()['trial']}" in text
    assert page.column("trial")[0] == str(sweep.best()["trial"])
    feasible = sweep.trials("feasible").count("true")
    assert page.column("feasible") == ["yes"] * feasible + ["no"] * (60 - feasible)
    # Memory falls as the loss rises, so no feasible trial beats another by both.
    page.choose("front", "x", "memory")
    assert f"Pareto front of these two ({feasible})" in page.text("#front")


def test_several_sweeps_are_compared_and_each_keeps_its_own_report(sweep, page):
    stored = sorted((ROOT / "tests" / "fixtures").glob("format-*"))
    sweep.write(sweep={"seed": 77}, params={"loss": choice(3, 2)}).run()
    page.open(*stored, sweep.config)
    assert page.path == sweep.directory / "comparison.html"
    assert len(set(page.column("sweep", "standings"))) == 1 + len(stored)
    assert page.column("best", "standings")[0] == "2"
    assert re.search(r"sweep.seed\s+77", page.text("#differences"))
    for tab in range(len(stored) + 1):
        page.find(f"nav button:nth-child({tab + 2})").click()
        assert re.search("Best configuration( of all groups)?: trial", page.text())
    of_jobs = [path.name for path in stored].index("format-2-jobs")
    page.find(f"nav button:nth-child({of_jobs + 3})").click()
    assert re.match(r"[2-9] jobs", page.text("#jobs"))
    refused = sweep.command("report", sweep.directory, "-o", sweep.config, status=2)
    assert "ends in .html" in refused.err


def test_gpu_use_is_drawn_over_time(sweep, page):
    """Against the test doubles of the driver and NVML."""
    (sweep.folder / "percent").write_text("40")
    env = {"LD_LIBRARY_PATH": str(DOUBLES), "CUDA_VISIBLE_DEVICES": "0", "FAKE_GPUS": "1"}
    sweep.write(params={"seconds": 1.5}).run(env={**env, "FAKE_NVML_DIR": str(sweep.folder)})
    assert re.search(r"40%\s+GPUs busy", page.open())
    assert page.column("GPU %") == ["40"]
    page.pointer_at(page.find("#gpus svg"), 200, 0).perform()
    assert page.text("#tip") == "% busy while trials ran: 40"


def test_the_page_stays_small_whatever_the_trials_report(sweep):
    source = """
        def train(trial):
            trial.note(**{f"n{i}": "x" * 300 for i in range(50)})
            return trial.params["x"]
    """
    keys = {"search": {"algorithm": "random"}, "params": {"x": UNIT}}
    sweep.python(source, sweep={"trials": 1500}, trial={"reuse": True}, **keys).run()
    sweep.command("report", sweep.directory)
    text = (sweep.directory / "report.html").read_text()
    data = json.loads(re.search(r'"application/json">\n(.*)', text)[1])[0]
    assert len(text) < 10 << 20 and 500 < len(data["trials"]) < 1500
    assert set(range(200)) <= {trial["rank"] for trial in data["trials"]}


def test_each_group_has_a_line_and_a_winner(sweep, page):
    params = {"width": choice(1, 2, 4), "lr": {"loguniform": [0.01, 100], "count": 5}}
    params["loss"] = {"expr": "(log10(lr) - log2(width) + 1) ** 2 + 1 / width"}
    sweep.write(sweep={"group_by": ["width"]}, params=params).run()
    text = page.open()
    assert page.find("#groups").get_attribute("data-lines") == "5 5 5"
    assert page.column("lr", "groups") == ["0.1", "1", "10"]
    assert "widen" not in text.lower()


def test_a_plot_is_zoomed_coloured_and_saved(sweep, page):
    params = {"loss": UNIT, "kind": choice("a", "<b>\x07")}
    sweep.write(
        sweep={"trials": 40, "epochs": 2}, params=params, search={"algorithm": "sobol"}
    ).run()
    page.open()
    downloads = {"behavior": "allow", "downloadPath": str(sweep.folder)}
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)

    def saved(card):
        path = sweep.folder / f"{card}.svg"
        page.press(card, "Save SVG")
        wait_until(lambda: path.exists() and path.stat().st_size)
        root = ElementTree.parse(path).getroot()
        path.unlink()
        return root

    def dots(root, colour):
        """Their places across the plot, which in a zoom may be beyond its frame."""
        paths = root.iterfind(f".//{{*}}path[@fill='{colour}']")
        return [float(re.match("M([^,]+)", it.get("d"))[1]) for it in paths]

    page.choose("parameters", "colour", "kind")
    assert "<b>" in page.text("#parameters .legend")
    whole = saved("parameters")
    assert "loss" in "".join(whole.itertext()) and "<b>" in "".join(whole.itertext())
    is_best = sweep.best()["params"]["kind"] == "a"
    assert len(dots(whole, "#1f77b4")) == sweep.trials("params_kind").count("a") + is_best

    before = page.ticks("parameters")
    page.drag("parameters", (-50, 0), (100, 2))
    zoomed = page.ticks("parameters")
    assert page.text() and 0.3 < min(zoomed) < max(zoomed) < 0.6
    spreads = [
        max(it) - min(it) for it in (dots(r, "#1f77b4") for r in (whole, saved("parameters")))
    ]
    assert spreads[1] > 4 * spreads[0]
    page.press("parameters", "Zoom out")
    assert page.ticks("parameters") == before
    for card in "progress", "curves", "front", "contour", "parallel", "activity":
        assert len(list(saved(card).iterfind(".//{*}path"))) > 30


def test_an_open_page_follows_the_sweep_and_keeps_its_view(sweep, page):
    source = """
        import os, time
        def train(trial):
            while trial.id == 12 and not os.path.exists("go"):
                time.sleep(0.01)
            for epoch in (1, 2):
                trial.report(loss=trial.params["x"] / epoch)
    """
    tables = {"params": {"x": UNIT, "y": UNIT}, "search": {"algorithm": "sobol"}}
    run = sweep.python(source, sweep={"trials": 30}, **tables).start()
    sweep.await_records("started", 13)
    watcher = sweep.spawn([HPSWEEP, "report", sweep.config, "--watch"])
    page.browser.set_window_size(1280, 800)
    page.browser.get((sweep.folder / wait_until(lambda: watcher.out).strip()).as_uri())
    assert page.text("#count").startswith("13 of 13")
    page.choose("curves", "colour", "y")
    page.drag("parameters", (-50, 0), (100, 2))
    axis = page.find(".brush .overlay")
    page.pointer_at(axis, 0, -130).click_and_hold().move_by_offset(0, 120).release().perform()
    page.find("#trials th:nth-child(6)").click()
    page.find("#trials input").send_keys("completed")

    def view():
        colour = Select(page.find('#curves select[name="colour"]')).first_selected_option.text
        top = page.browser.execute_script(
            "return Math.round(trials.getBoundingClientRect().top / 5)"
        )
        return colour, page.ticks("parameters"), top, page.browser.switch_to.active_element.tag_name

    before = view()
    (sweep.folder / "go").touch()
    run.wait()
    watcher.wait()
    count = "return document.getElementById('count').textContent"
    wait_until(lambda: " of 30" in page.browser.execute_script(count), 30)
    assert "done" in page.text("header")
    assert view() == before
    xs, ys = (list(map(float, page.column(it))) for it in "xy")
    assert min(xs) > 0.45 and 10 < len(xs) < 18 and ys == sorted(ys)
