"""Pages as trees, and text that a careless page would obey."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest

TAGS = (
    "html head meta title style body h1 h2 h3 p a b br span small div section details summary "
    "table caption thead tbody tr th td figure figcaption svg path circle text"
)


class Page(HTMLParser):
    """Parsing also checks that the page is well nested and needs no other file."""

    def __init__(self, path):
        super().__init__()
        self.builder, self.open = TreeBuilder(), []
        source = path.read_text("utf-8")
        assert "url(" not in source and "@import" not in source
        self.feed(source)
        assert not self.open
        self.root = self.builder.close()
        self.text = self.words(self.root.find("body"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag in TAGS.split()
        assert not any(name == "src" or name.startswith("on") for name in attributes)
        assert attributes.get("href", "#").startswith("#")
        assert set(attributes.get("d", "")) <= set("MHVhlz0123456789.- ")
        self.builder.start(tag, attributes)
        self.open.append(tag)
        if tag in ("meta", "br"):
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

    def legend(self, figure):
        return [self.words(entry) for entry in figure.find("div")]


@pytest.fixture
def read_page():
    return Page


@pytest.fixture
def markup():
    return '<img src=x>"&lt; {{7*7}} $x_1$ [bold] :fire: \\b %#'
