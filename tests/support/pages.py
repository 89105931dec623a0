"""Reads a report as its text, tags and links."""

from html.parser import HTMLParser

MARKUP = r"</table><script>x()</script> $\no{$ {{ 7*7 }} 猫"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [v for key, v in attributes if key in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


def page_of(result):
    return Page(result.report.read_text(encoding="utf-8"))
