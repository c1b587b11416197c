"""The simulated plant, from its files to its page in a browser."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest
import torch

import rulkit
from rulkit.core import Bearing, FeatureTable
from rulkit.data import write_plant
from rulkit.errors import InputError
from rulkit.report import wording
from rulkit.report.fleet.page import write_fleet_page
from rulkit.report.fleet.terminal import print_fleet
from rulkit.serving.fleet import Fleet, BearingSummary, survey

NOW = datetime(2024, 6, 5, 12)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("plant"), rulkit.load("builtin", "cpu")
    source = model.source(write_plant(folder / "data", NOW))
    fleet = survey(model, source, as_of=NOW, next_stop=timedelta(days=14))
    write_fleet_page(folder / "fleet.html", fleet)
    return fleet, folder / "fleet.html"


def test_each_machine_of_the_plant_is_judged_by_its_story(plant):
    found = {s.bearing.removeprefix("simulated "): s for s in plant[0].standings}
    assert {name: (s.status, s.fault) for name, s in found.items()} == {
        "pump 1": ("alarm", "outer"),
        "conveyor": ("alarm", "inner"),
        "fan 2": ("watch", None),
        "compressor": ("no data", None),
        "blower": ("learning", None),
        **dict.fromkeys(["pump 2", "pump 3", "fan 1", "mixer"], ("ok", None)),
    }
    assert (found["fan 2"].zone, len(found["pump 2"].lives)) == ("C", 2)
    assert found["conveyor"].running_share == pytest.approx(5 / 7)
    spectrum = found["pump 1"].spectrum
    harmonic = spectrum.hz[spectrum.amplitude.argmax()] / spectrum.strikes_hz["outer"]
    assert harmonic == pytest.approx(round(harmonic), rel=0.02)
    with pytest.raises(InputError, match="is not empty"):
        write_plant(plant[1].parent / "data")


def test_the_page_says_what_to_do_and_shows_why(plant, read_page):
    page, first = read_page(plant[1]), plant[0].standings[0]
    row = page.table("What to do")[0]
    assert (
        row["Action and reason"].startswith("Replace") and first.reason in row["Action and reason"]
    )
    assert (row["Status"], row["Last seen"]) == ("alarm", "5 Jun 2024 today, 12:00")
    assert row["Replace by"].startswith(f"{first.replace_by.day} Jun 2024")
    assert row["Fails before stop"] == f"{first.chance_before_stop:.0%}"
    trends = {s.bearing: f for s, f in zip(plant[0].standings, page.figures("Trend"), strict=True)}
    conveyor = trends["simulated conveyor"]
    assert page.legend(conveyor) == ["stopped", "in alarm", "alarm level", "baseline", "measured"]
    assert page.plot(conveyor)["layout"]["yaxis"]["title"]["text"] == "g"
    assert [note["text"] for note in page.plot(trends["simulated pump 2"])["notes"]] == ["replaced"]
    marks = {note["text"] for note in page.plot(page.figures("Envelope")[0])["notes"]}
    assert {"outer", "inner", "ball", "cage"} <= marks and wording.SIMULATED in page.text


def test_the_table_sorts_and_filters(plant, open_page):
    page = open_page(plant[1])
    names = page.locator("#fleet tbody tr:visible a")
    urgent = names.all_text_contents()
    page.click("#fleet th >> text=Bearing")
    assert names.all_text_contents() == sorted(urgent)
    page.click("#fleet th >> text=Last seen")
    assert names.first.text_content() == "simulated compressor"
    page.click("#fleet th >> text=Status")
    assert names.all_text_contents() == urgent
    page.click(".filters [data-status=alarm]")
    assert names.all_text_contents() == urgent[:2]
    page.fill("input", "INNER")
    assert names.all_text_contents() == ["simulated conveyor"]
    assert page.locator("details:visible").count() == 1


def test_charts_are_drawn_on_demand_and_zoom_and_show_values(plant, open_page):
    page = open_page(plant[1])
    section = page.locator("details", has_text="simulated pump 3")
    assert not section.locator("svg").count()
    page.click("#fleet >> text=simulated pump 3")
    plot = section.locator(".plot").first
    area = plot.locator(".nsewdrag").bounding_box()
    # The browser is in another time zone, and must not shift the logger's clock.
    assert plot.evaluate("plot => plot.data.at(-1).x.at(-1)").startswith("2024-06-05T12:00")
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    page.mouse.move(x, y)
    assert "measured : 0.1" in plot.locator(".hoverlayer .legend").text_content()
    page.mouse.down()
    page.mouse.move(x + 100, y, steps=3)
    page.mouse.up()
    plot.locator(".select-outline, .zoombox").wait_for(state="detached")
    assert plot.evaluate("plot => plot.layout.xaxis.range[0]") > "2024-05"


def test_printing_draws_the_open_charts(plant, open_page):
    page = open_page(plant[1])
    assert page.pdf().startswith(b"%PDF")
    drawn = page.locator(".plot:has(.scatterlayer path)").count()
    assert drawn == page.locator("details[open] .plot").count() >= 12


def fleet_of(name, rows, column="rms"):
    age = 3600 * torch.arange(1.0, rows + 1, dtype=torch.double)
    table = FeatureTable(Bearing(name), age, (column,), 2 + 0.1 * age.sin()[:, None])
    model = rulkit.load("builtin", "cpu")
    outcome = model.predict(replace(table, units={column: column}))
    return Fleet(model, NOW, standings=[BearingSummary.of([outcome]), BearingSummary(name, "no data", name)])


def test_users_text_stays_text(markup, open_page, tmp_path, capsys):
    fleet = fleet_of(f"{markup}\x1b[2J", 50, markup)
    write_fleet_page(tmp_path / "fleet.html", fleet)
    page = open_page(tmp_path / "fleet.html")
    assert page.locator("#fleet a").all_text_contents() == [markup + r"\x1b[2J"] * 2
    page.locator(".plot").scroll_into_view_if_needed()
    assert page.locator(".ytitle").text_content() == markup
    print_fleet(fleet)
    assert markup + r"\x1b[2J" in capsys.readouterr().out


def test_a_page_does_not_grow_with_the_history(tmp_path):
    sizes = []
    for rows in 1, 50_000:
        write_fleet_page(tmp_path / "fleet.html", fleet_of("old", rows))
        sizes.append((tmp_path / "fleet.html").stat().st_size)
    assert sizes[1] - sizes[0] < 50_000
