"""Figures' files: letters of other scripts, and a sweep's formats."""

import io

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager
from PIL import Image

from pinnbio.report import fonts
from pinnbio.report.layout import finish, render
from pinnbio.report.style import panels, set_name

LETTER = "\U00030ede"  # a Chinese character so rare that no font of the machine is likely to have it


def write_font(path):
    """Write a font whose only letter is a solid square, which no other letter or box resembles."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in [(0, 900), (900, 900), (900, 0)]:
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord(LETTER): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "A Sans Square", "styleName": "Regular", "psName": "ASansSquare"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


@pytest.fixture
def new_font(tmp_path, monkeypatch):
    """The font is installed after Matplotlib has made its list, beside a damaged one."""
    write_font(tmp_path / "square.ttf")
    (tmp_path / "damaged.ttf").write_text("no font")
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: [str(path) for path in tmp_path.glob("*.ttf")])
    monkeypatch.setattr(fontManager, "ttflist", fontManager.ttflist.copy())
    fonts._families.cache_clear()
    yield
    fonts._families.cache_clear()


@pytest.mark.usefixtures("new_font")
def test_every_label_takes_its_letters_from_the_machines_fonts():
    figure, (axes,) = panels(1)
    axes.plot([0, 1], [0, 1], label=LETTER)
    axes.set(xlabel=LETTER, ylabel=LETTER)
    axes.set_yticks([0.5], [LETTER])
    set_name(axes, LETTER)
    finish(figure)
    pixels = np.asarray(Image.open(io.BytesIO(render(figure, "png", figure.dpi))).convert("L"))[::-1]
    labels = [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.get_yticklabels(), *figure.legends[0].get_texts()]
    for label in labels:
        left, bottom, right, top = label.get_window_extent().extents.astype(int)
        assert (pixels[bottom:top, left:right] < 50).mean() > 0.55
    assert b"ASansSquare" in render(figure, "pdf", figure.dpi)


def test_a_sweeps_figure_follows_the_settings(command):
    quick = ["model=tumor", "seeds=1", "baselines=[]", "intervals=none"]
    run = command("-m", *quick, "seeds.first=0,1", "figures.formats=[png,svg]", "figures.dpi=60")
    assert "simulated data" in (run.folder / "sweep.svg").read_text()
    assert Image.open(run.folder / "sweep.png").info["dpi"] == pytest.approx((60, 60), abs=0.1)
