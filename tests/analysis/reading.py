"""Reads a report as its user would."""

from html.parser import HTMLParser

import numpy as np
from PIL import Image


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data.replace("\xa0", " ")


def headlines(summary):
    return "\n".join(finding["headline"] for finding in summary["findings"])


def sentences(summary):
    return "\n".join(
        [*(f"{each['headline']} {each['detail']}" for each in summary["findings"]), *summary["gaps"]]
    )


def check_figures(report, names):
    """The report has just these figures, and each is fit for print."""
    assert {file.stem for file in report.glob("figures/*")} == set(names.split())
    for name in names.split():
        pdf = (report / f"figures/{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
        with Image.open(report / f"figures/{name}.png") as image:
            assert round(image.info["dpi"][0]) == 300
            grey = np.array(image.convert("L"))
        assert min(grey[[0, -1]].min(), grey[:, [0, -1]].min()) == 255, f"{name} is cut off"
