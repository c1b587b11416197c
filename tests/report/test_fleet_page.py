"""The simulated plant and some trend tables, from their files to their page in a browser."""

import shutil
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulkit
from rulkit.data import write_plant
from rulkit.report import wording
from rulkit.report.fleet.page import write_fleet_page
from rulkit.report.fleet.terminal import print_fleet
from rulkit.serving.fleet import survey

NOW = datetime(2024, 6, 5, 12)
NOW_S = NOW.replace(tzinfo=UTC).timestamp()
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def page_of(data, **options):
    """Judge the data, and return the fleet and its page."""
    model, path = rulkit.load("builtin", "cpu"), data.parent / "fleet.html"
    options = {"as_of": NOW, "next_stop": timedelta(days=14)} | options
    fleet = survey(model, model.source(data), **options)
    write_fleet_page(path, fleet)
    return fleet, path


def table_file(folder, columns, hours=None, name="fan"):
    """Write readings that end at ``NOW``; ``hours`` says how long before that each was taken."""
    rows = len(next(iter(columns.values())))
    hours = np.arange(rows)[::-1] if hours is None else hours
    times = [f"{NOW - timedelta(hours=int(hour)):%Y-%m-%d %H:%M}" for hour in hours]
    pl.DataFrame({"bearing": name, "time": times, **columns}).write_csv(folder / "log.csv")
    return folder / "log.csv"


def level(rows, last, over=100):
    """A noisy level of 1, which rises to ``last`` over the final rows."""
    rise = np.interp(np.arange(rows), [rows - over, rows - 1], [1, last])
    return (rise * np.random.default_rng(rows).lognormal(0, 0.02, rows)).round(4)


def curves(page, figure):
    """Each line's x and y, by its name."""
    return {
        trace["name"]: [
            np.frombuffer(b64decode(trace[k]["bdata"]), trace[k]["dtype"]) for k in "xy"
        ]
        for trace in page.plot(figure)["data"]
        if trace.get("type") != "bar"
    }


def figure_of(page, bearing, title):
    (section,) = (d for d in page.root.iter("details") if bearing in d.findtext("summary"))
    return next(f for f in section.iter("figure") if f.findtext("figcaption").startswith(title))


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    return page_of(write_plant(tmp_path_factory.mktemp("plant") / "data", NOW))


def test_the_page_says_what_to_do(plant, read_page):
    page, first = read_page(plant[1]), plant[0].bearings[0]
    rows = {row["Bearing"].removeprefix("simulated "): row for row in page.table("What to do")}
    (name, row), (neighbour, _) = list(rows.items())[:2]
    assert name == "pump 1 simulated pump set 1 likely source" and neighbour.startswith("motor 1")
    assert row["Action and reason"] == f"{first.action.capitalize()}. {first.reason}"
    assert row["Status"] == f"alarm since {first.since.day} {first.since:%b} 2024"
    assert (row["Fault"], row["Last seen"]) == ("outer race", "5 Jun 2024 12:00")
    assert row["May fail from"].startswith(f"{first.replace_by.day} Jun 2024")
    assert row["Fails before stop"] == f"{first.chance_before_stop:.0%}"
    assert "Acknowledged on 5 Jun 2024: A new bearing" in rows["conveyor"]["Action and reason"]
    assert "22 May 2024: repaired. Greased" in page.text and wording.SIMULATED in page.text
    for bearing, event in {"pump 2": "replaced", "mixer": "repaired"}.items():
        notes = page.plot(figure_of(page, bearing, "Trend"))["notes"]
        assert [note["text"] for note in notes] == [event]


def test_the_newest_snapshot_is_shown_as_recorded(plant, read_page):
    page, run = read_page(plant[1]), plant[0].bearings[0].delivery.run
    samples, rate = run.read([len(run.age_s) - 1])[0, 0], run.bearing.sample_rate
    seconds, values = curves(page, figure_of(page, "pump 1", "Waveform"))[""]
    np.testing.assert_array_equal(values, samples[(seconds * rate).round().astype(int)])
    hz, amplitude = curves(page, figure_of(page, "pump 1", "Spectrum"))[""]
    window = np.hanning(len(samples) + 1)[:-1]
    expected = 2 * abs(np.fft.rfft((samples - samples.mean()) * window)) / window.sum()
    bins = (hz * len(samples) / rate).round().astype(int)
    np.testing.assert_allclose(amplitude[1:-1], expected[bins][1:-1], atol=1e-5)


def test_of_a_large_export_only_the_calls_get_spectra(plant, read_page, tmp_path, monkeypatch):
    monkeypatch.setattr("rulkit.report.fleet.page.MAX_SNAPSHOTS", 9)
    write_fleet_page(tmp_path / "fleet.html", plant[0])
    page = read_page(tmp_path / "fleet.html")
    assert len(page.figures("Waveform")) == sum(s.action != "none" for s in plant[0].bearings) < 9
    assert "choose it with --bearings" in page.text
    assert len(read_page(plant[1]).figures("Waveform")) == 10


def test_the_envelope_spectrum_is_marked_at_the_true_speed(plant, read_page, tmp_path):
    page = read_page(plant[1])
    figure = figure_of(page, "pump 1", "Envelope")
    hz, amplitude = curves(page, figure)[""]
    marks = {note["text"]: note["x"] for note in page.plot(figure)["notes"]}
    assert {"shaft", "outer", "inner", "ball", "cage", "3 × outer"} <= set(marks)
    assert hz[amplitude.argmax()] == pytest.approx(marks["outer"], rel=0.01)
    model = plant[0].model
    source = model.source(plant[1].parent / "data", bearings=["simulated fan 2"])
    fleet = survey(model, source, as_of=NOW)
    fleet.bearings[0].current.table.operating["speed_rpm"].mul_(1.04)
    write_fleet_page(tmp_path / "fleet.html", fleet)
    page = read_page(tmp_path / "fleet.html")
    shaft = page.plot(page.figures("Envelope")[0])["notes"][0]
    assert 60 * shaft["x"] == pytest.approx(1480, rel=0.005) and "found in the" in page.text


@pytest.mark.parametrize("rows", [300, 1500, 20_000])
def test_every_plotted_point_is_a_row_of_the_file_and_a_gap_stays_one(rows, read_page, tmp_path):
    hours, values = np.arange(rows)[::-1], level(rows, 5)
    hours[: rows // 2] += 200
    page = read_page(page_of(table_file(tmp_path, {"DE [g]": values}, hours))[1])
    x, y = curves(page, page.figures("Trend of DE")[0])["measured"]
    in_file = dict(zip(NOW_S - 3600 * hours, values.astype("f4"), strict=True))
    known = np.isfinite(y)
    assert known.sum() >= 300 and y[known].tolist() == [in_file[time] for time in x[known]]
    assert y[known].max() == max(in_file.values())
    gap_start = NOW_S - 3600 * hours[rows // 2 - 1]
    joined = known[:-1] & known[1:]
    assert not (joined & (x[:-1] <= gap_start) & (x[1:] > gap_start)).any()
    assert (~known).sum() == 1


def test_every_plotted_point_of_a_real_log_is_its_row(shared_data, read_page, tmp_path):
    data = Path(shutil.copy(shared_data / "field" / "standby_pump.csv", tmp_path))
    page, log = read_page(page_of(data, as_of="newest")[1]), pl.read_csv(data, try_parse_dates=True)
    figure = page.figures("Trend")[0]
    values = log[f"RMS {figure.findtext('figcaption')[-1].upper()} [mm/s]"]
    in_file = dict(zip(log["time"].dt.epoch("s"), values.cast(pl.Float32), strict=True))
    for x, y in (curves(page, figure)[name] for name in ("measured", "stopped")):
        known = np.isfinite(y)
        assert known.sum() > 100 and y[known].tolist() == [in_file[time] for time in x[known]]


def test_the_chart_is_of_the_column_that_decides_with_its_own_limits(read_page, tmp_path):
    columns = {"Loud [mm/s]": 3 * level(400, 1), "Envelope [g]": 0.1 * level(400, 5)}
    columns |= {"Speed [rpm]": np.full(400, 1480), "Blade": level(400, 9), "Battery": level(400, 1)}
    fleet, path = page_of(table_file(tmp_path, columns))
    page, life = read_page(path), fleet.bearings[0].current
    (figure,) = page.figures("Trend")
    assert "Envelope" in figure.findtext("figcaption") and "Envelope" in fleet.bearings[0].reason
    assert page.plot(figure)["layout"]["yaxis"]["title"]["text"] == "g"
    drawn, place = curves(page, figure), life.table.names.index("envelope")
    for name in ("baseline", "watch_limit", "alarm_limit"):
        x, y = drawn[name.replace("_", " ")]
        np.testing.assert_array_equal(x, life.table.time_s)
        np.testing.assert_allclose(y, getattr(life.prediction, name)[place], rtol=1e-6)
    (x, measured), (_, limit) = drawn["measured"], drawn["alarm limit"]
    alarm_s = fleet.bearings[0].since.replace(tzinfo=UTC).timestamp()
    assert 0 <= alarm_s - x[(measured > limit).argmax()] <= 6 * 3600
    lines = [page.words(line) for line in page.root.find(".//*[@id='columns']")]
    judged, left_out, not_judged, operating = lines
    assert judged.startswith("Judged as vibration:") and "Loud" in judged and "Envelope" in judged
    assert "Battery" in left_out and "Blade" not in judged
    assert not_judged.endswith("no known symptom: Blade.") and "Speed" in operating


@pytest.mark.parametrize(("last", "known"), [(1.45, {}), (5, {"failed": True})])
def test_no_time_left_under_watch_or_after_a_failure(last, known, read_page, tmp_path):
    fleet, path = page_of(table_file(tmp_path, {"DE [g]": level(400, last)}), known=known)
    page = read_page(path)
    assert fleet.bearings[0].status == ("alarm" if known else "watch")
    assert list(page.table("What to do")[0])[-1] == "Last seen" and not page.figures("Time left")


def test_the_run_that_is_compared_with_is_dated(read_page, tmp_path):
    options = {"store": tmp_path / "fleet.db", "as_of": "newest"}
    values = level(400, 5, over=24)
    page_of(table_file(tmp_path, {"DE [g]": values[:-24]}, np.arange(24, 400)[::-1]), **options)
    page = read_page(page_of(table_file(tmp_path, {"DE [g]": values}), **options)[1])
    assert "Since the run of 4 Jun 2024, 12:00: fan: alarm (was ok" in page.text


def test_the_table_sorts_and_filters_and_a_print_says_so(plant, open_page):
    page = open_page(plant[1])
    names = page.locator("#fleet tbody tr:visible a")
    urgent = names.all_text_contents()
    page.click("#fleet th >> text=Bearing")
    assert names.all_text_contents() == sorted(urgent)
    page.click("#fleet th >> text=Last seen")
    assert names.first.text_content() == "simulated compressor"
    page.click("#fleet th >> text=Status")
    assert names.all_text_contents() == urgent and page.is_hidden("#filtered")
    page.click(".filters [data-status=alarm]")
    page.fill("input", "INNER")
    assert names.all_text_contents() == ["simulated conveyor"]
    assert page.locator("details:visible").count() == 1
    page.emulate_media(media="print")
    assert page.locator("#filtered:visible").text_content() == (
        "Filtered: 1 of 10 bearings are shown, those whose status is alarm and that match “INNER”."
    )


def test_a_link_opens_its_bearing_and_charts_zoom_and_show_values(plant, open_page):
    page = open_page(plant[1], "#bearing-simulated%20fan%201")
    plot = page.locator("details", has_text="simulated fan 1").locator(".plot").first
    area = plot.locator(".nsewdrag").bounding_box()
    assert 0 < area["y"] < page.viewport_size["height"]
    # The browser is in another time zone, and must not shift the logger's clock.
    assert plot.evaluate("plot => plot.data.at(-1).x.at(-1)") == "2024-06-05T12:00:00.000Z"
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    page.mouse.move(x, y)
    assert "measured : 0.0" in plot.locator(".hoverlayer .legend").text_content()
    page.mouse.down()
    page.mouse.move(x + 100, y, steps=3)
    page.mouse.up()
    plot.locator(".select-outline, .zoombox").wait_for(state="detached")
    assert plot.evaluate("plot => plot.layout.xaxis.range[0]") > "2024-05"
    other = page.locator("details", has_text="simulated pump 3")
    assert not other.locator("svg").count()
    page.fill("input", "conveyor")
    page.evaluate("location.hash = 'bearing-simulated pump 3'")
    other.locator(".nsewdrag").first.wait_for()


def test_on_a_phone_nothing_is_off_the_screen_and_a_swipe_scrolls(plant, open_page):
    page = open_page(plant[1], "#bearing-simulated%20pump%201", **PHONE)
    edges = page.eval_on_selector_all(
        "#fleet td", "cells => cells.map(c => c.getBoundingClientRect().right)"
    )
    assert max(edges) <= 360 and page.evaluate("document.documentElement.scrollWidth") <= 360
    area = page.locator(".nsewdrag").first.bounding_box()
    before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
        point = {"x": area["x"] + 100, "y": area["y"] + area["height"] - 10 - 20 * step}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    page.wait_for_function("before => scrollY > before + 50", arg=before, timeout=20_000)


def test_printing_draws_the_open_charts(plant, open_page):
    page = open_page(plant[1])
    assert page.pdf().startswith(b"%PDF")
    drawn = page.locator(".plot:has(.scatterlayer path)").count()
    assert drawn == page.locator("details[open] .plot").count() >= 12


def test_users_text_stays_text(markup, open_page, tmp_path, capsys):
    data = table_file(tmp_path, {f"rms {markup}": level(400, 5)}, name=f"{markup}\x1b[2J")
    events = {"time": "2024-06-05 12:00", "bearing": f"{markup}\x1b[2J", "event": "acknowledged"}
    pl.DataFrame(events | {"note": markup}).write_csv(tmp_path / "events.csv")
    fleet, path = page_of(data, known={"machine": markup})
    page = open_page(path)
    assert page.text_content("#fleet a") == markup + r"\x1b[2J"
    assert page.text_content(".machine") == markup and markup in page.text_content(".acknowledged")
    assert "</script><img" in page.text_content("figcaption")
    page.click("summary")
    page.click("#fleet a")
    page.locator(".nsewdrag").first.wait_for()
    print_fleet(fleet)
    assert markup + r"\x1b[2J" in capsys.readouterr().out


def test_a_page_does_not_grow_with_the_history(tmp_path):
    sizes = []
    for rows in 1, 50_000:
        sizes.append(page_of(table_file(tmp_path, {"rms": level(rows, 1)}))[1].stat().st_size)
    assert sizes[1] - sizes[0] < 100_000
