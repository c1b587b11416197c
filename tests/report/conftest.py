"""Pages as trees and in a browser, and text that a careless page would obey."""

import json
import shutil
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest

TAGS = (
    "html head meta title style body h1 h2 h3 p a b br span small div section details summary "
    "table caption thead tbody tr th td figure figcaption script button input ul li pre"
)


class Page(HTMLParser):
    """Parsing also checks that the page is well nested and needs no other file."""

    def __init__(self, path):
        super().__init__()
        self.builder, self.open = TreeBuilder(), []
        self.feed(path.read_text("utf-8"))
        assert not self.open
        self.root = self.builder.close()
        for script in self.root.iter("script"):
            script.set("source", script.text)
            script.text = ""
        self.text = self.words(self.root.find("body"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag in TAGS.split()
        assert not any(name == "src" or name.startswith("on") for name in attributes)
        assert attributes.get("href", "#").startswith("#")
        self.builder.start(tag, attributes)
        self.open.append(tag)
        if tag in ("meta", "br", "input"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    @staticmethod
    def words(element):
        return " ".join("".join(element.itertext()).split())

    def table(self, caption):
        """Its rows, each by the header's names."""
        (table,) = (t for t in self.root.iter("table") if t.findtext("caption") == caption)
        header, *rows = ([self.words(cell) for cell in row] for row in table.iter("tr"))
        return [dict(zip(header, row, strict=True)) for row in rows]

    def figures(self, title):
        return [f for f in self.root.iter("figure") if title in f.findtext("figcaption")]

    @staticmethod
    def plot(figure):
        return json.loads(figure.find("script").get("source"))

    def legend(self, figure):
        return [trace["name"] for trace in self.plot(figure)["data"] if trace["name"]]


@pytest.fixture
def read_page():
    return Page


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Open a file, offline. An error on the page, or any other request, fails the test."""
    contexts, faults = [], []

    def opened(path, fragment="", **device):
        own = (path.as_uri(), "data:", "blob:")
        contexts.append(browser.new_context(offline=True, timezone_id="America/Denver", **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(100_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def markup():
    return '</script><img src=x><b>%{y}"&lt; {{7*7}} $x_1$ [bold] :fire: \\b %#'
