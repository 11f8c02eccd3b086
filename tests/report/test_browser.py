"""The page in headless Chromium, checked against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from edgeclf.data.provenance import recorded_dataset
from edgeclf.report import page as page_module
from edgeclf.report import pictures
from edgeclf.report.api import write_report
from edgeclf.runtimes.runner import open_runner
from report.chromium import run_chromium
from tiny import CLASSES, make_bundle

PIXELS = """async (canvas) => {
    const read = () => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    while (!read()[3]) await new Promise(requestAnimationFrame);
    return [...read()];
}"""


@pytest.fixture(scope="module")
def browser(tool):
    with run_chromium(tool("chromium")) as running:
        yield running


@pytest.fixture
def show(browser, timings, tmp_path):
    """Open a bundle's report. It must raise no error, and ask for nothing outside itself."""
    context, problems = browser.new_context(offline=True), []

    def open_page(bundle, width=1280, **options):
        file = write_report(bundle, tmp_path / "report.html", timings=timings, **options)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.url == file.as_uri() or problems.append(r.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert not problems


@pytest.fixture(scope="module")
def truth(bundle):
    """The test split, and both models' probabilities."""
    test = recorded_dataset(bundle.manifest, bundle.folder).test
    runners = (open_runner(f, bundle.manifest.input) for f in (bundle.baseline, bundle.tflite))
    return test, np.stack([runner.probabilities(test.images) for runner in runners])


def tile_ids(page, selector):
    return page.locator(f"{selector} .tile").evaluate_all("all => all.map(t => +t.dataset.id)")


def test_the_first_screen_says_whether_to_ship(show, bundle, truth):
    test, scores = truth
    page = show(bundle)
    expect(page.locator("#verdict")).to_contain_text("Ready to ship")
    accuracy, size = page.locator(".metric").all_inner_texts()[:2]
    assert all(f"{(s.argmax(1) == test.labels).mean():.2%}" in accuracy for s in scores)
    assert f"{bundle.tflite.stat().st_size:,} bytes" in size
    expect(page.locator("#contract")).to_contain_text("12 high × 10 wide, RGB")
    expect(page.locator("#contract")).to_be_in_viewport(ratio=1)
    step = page.locator("#pruning tbody tr").all_inner_texts()[1]
    assert step.split()[:3] == ["pruned", "16", "16"]
    expect(page.locator("#training polyline")).to_have_count(4)
    expect(page.locator("#pca-plot circle")).to_have_count(len(test))


def test_the_explorer_shows_any_image_with_both_models_scores(show, bundle, truth):
    test, scores = truth
    page = show(bundle)
    for control, id in (("#slider", 799), ("#image-id", 0), ("#image-id", 417)):
        page.fill(control, str(id))
        drawn = np.reshape(page.locator("#about canvas").evaluate(PIXELS), (12, 10, 4))
        assert np.array_equal(drawn[..., :3], test.images[id])
        shown = [float(text[:-1]) for text in page.locator("#scores td").all_inner_texts()]
        assert shown == pytest.approx(100 * scores[:, id].T.ravel(), abs=0.06)
        expect(page.locator("#about b")).to_have_text(CLASSES[test.labels[id]])
    page.fill("#image-id", "800")
    expect(page.locator("#nothing")).to_have_text("Ids run from 0 to 799.")

    before, after = scores.argmax(2)
    for name, wanted in (("Changed", before != after), ("Wrong", after != test.labels)):
        page.locator("#filter").get_by_text(name).click()
        expect(page.locator("#position")).to_have_text(f"1 of {wanted.sum()}")
        page.click("#next")
        expect(page.locator("#image-id")).to_have_value(str(np.flatnonzero(wanted)[1]))
    expect(page.locator("#about .badge").first).to_have_text("wrong")
    page.select_option("#true-class", "2")
    expect(page.locator("#position")).to_have_text(f"1 of {(wanted & (test.labels == 2)).sum()}")


def test_a_confusion_cell_opens_its_images(show, bundle, truth):
    test, scores = truth
    page, (before, after) = show(bundle), scores.argmax(2)
    for matrix in ("baseline", "model", "difference"):
        cell = page.locator(f"svg[data-matrix={matrix}] [data-count]").nth(1)
        true, predicted, count = (
            int(cell.get_attribute(f"data-{key}")) for key in ("true", "predicted", "count")
        )
        was, now = (1 * ((test.labels == true) & (each == predicted)) for each in (before, after))
        members = {"baseline": was, "model": now, "difference": now - was}[matrix]
        cell.click()
        assert count == members.sum()
        assert tile_ids(page, "#cell") == np.flatnonzero(members).tolist()
        page.locator("#cell .tile").last.click()
        expect(page.locator("#image-id")).to_have_value(str(np.flatnonzero(members)[-1]))
        expect(page.locator("#about")).to_be_in_viewport()


def test_class_figures_and_worst_mistakes(show, bundle, truth):
    test, scores = truth
    page, expected = show(bundle), []
    for predicted in scores.argmax(2)[::-1]:
        hits = ((predicted == 1) & (test.labels == 1)).sum()
        p, r = hits / (predicted == 1).sum(), hits / (test.labels == 1).sum()
        expected.append([f"{share:.1%}" for share in (p, r, 2 * p * r / (p + r))])
    meters = page.locator("#classes tbody tr").nth(1).locator(".meter").all_inner_texts()
    assert meters == np.transpose(expected).ravel().tolist()
    page.locator("#classes").get_by_role("button", name="F1").click()
    f1 = page.locator("#classes td:nth-child(5) .side1").all_inner_texts()
    assert f1 == sorted(f1)
    sureness = np.where(scores[1].argmax(1) != test.labels, scores[1].max(1), 0)
    assert sureness[tile_ids(page, "#worst")].tolist() == sorted(sureness, reverse=True)[:24]


def test_a_plot_saves_as_png(show, bundle):
    page = show(bundle)
    with page.expect_download() as download:
        page.click("#confusion-model-plot .save")
    assert download.value.suggested_filename == "confusion-model.png"
    red, _, blue = np.asarray(Image.open(download.value.path()).convert("RGB"), int).T
    assert 0.1 < (blue - red > 60).mean() < 0.25  # the diagonal


def test_a_large_set_gets_a_stated_sample_with_the_mistakes(show, bundle, truth, monkeypatch):
    test, scores = truth
    monkeypatch.setattr(page_module, "MAX_EXPLORED", 700)
    monkeypatch.setattr(pictures, "MAX_SHEET_BYTES", 200_000)
    page = show(bundle)
    expect(page.locator("#explorer .lead")).to_contain_text("A sample of 700 of the 800")
    expect(page.locator("#explorer .lead")).to_contain_text("341 have pictures")
    wrong = (scores[1].argmax(1) != test.labels).sum()
    expect(page.locator("#filter small").nth(1)).to_have_text(str(wrong))


def test_without_images_the_explorer_still_works(show, bundle):
    page = show(bundle, images=False)
    page.fill("#image-id", "5")
    expect(page.locator("#scores tr")).to_have_count(4)
    expect(page.locator("canvas, img, #pixels-plot, #pca-plot")).to_have_count(0)


@pytest.mark.parametrize("count", [2, 20, 100])
def test_any_names_stay_text_and_fit_a_phone(show, tmp_path, count):
    attack = "</script><img src=x onerror=alert(1)>\"'&{{7*7}}<!--"
    classes = (attack, *(f"{n}_{'long' * 12}" for n in range(count - 1)))
    made = make_bundle(tmp_path, "<b>x", classes=classes, noise=40, train=10 * count + 200)
    data = recorded_dataset(made.manifest, made.folder)
    data = replace(data, test=replace(data.test, files=(attack,) * len(data.test)))
    page = show(made, width=360, data=data)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("h1")).to_have_text("<b>x")
    expect(page.locator("img")).to_have_count(0)
    page.select_option("#true-class", "0")
    expect(page.locator("#about b")).to_have_text(attack)
    expect(page.locator("#about .note")).to_have_text(attack)
    expect(page.locator("#scores tr")).to_have_count(min(count, 12))
    expect(page.locator("#scores .true th")).to_have_text(attack)
