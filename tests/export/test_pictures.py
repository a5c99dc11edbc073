import io
import itertools
import shutil
import subprocess
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from export.models import KINDS, ODD_NAME, case
from matplotlib import font_manager, pyplot

import nearwood as nw

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(SVG + "text")]


def through_dot(source):
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    return subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True).stdout


def stump(name, labels=(0, 1)):
    return nw.DecisionTreeClassifier().fit(pd.DataFrame({name: [1, 2]}), list(labels))


@pytest.mark.parametrize("name", ["R&D<5", 'a"b\\', "\\N\\l&amp;&#65;", "</text><script>", "$x^$", "色泽"])
def test_names_stay_text(name):
    assert name in texts(nw.export_svg(stump(name)))
    for special in (False, True):
        assert name in texts(through_dot(nw.export_graphviz(stump(name), special_characters=special)))
    if name.isascii():
        root = nw.plot_tree(stump(name))[0]
        root.figure.canvas.draw()
        assert root.get_text().startswith(name + "\n")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn(kind):
    model, _ = case(kind)
    assert nw.export_graphviz(model).count(" -> ") == model.tree_.node_count - 1
    options = {"max_depth": 2, "filled": True, "node_ids": True, "proportion": True}
    dot = nw.export_graphviz(model, leaves_parallel=True, rotate=True, rounded=True, **options)
    assert "node #0" in texts(through_dot(dot))
    assert len(nw.plot_tree(model, **options)) == dot.count(" -> ") + 1


@pytest.mark.parametrize("kind", ["cart", "id3", "deep"])
def test_no_boxes_overlap_in_a_whole_tree(kind):
    model, _ = case(kind)
    picture = ElementTree.fromstring(nw.export_svg(model, max_depth=None))
    keys = ("y", "x", "width")
    boxes = sorted(
        [float(box.get(key)) for key in keys] for box in picture.iter(SVG + "rect") if box.get("rx")
    )
    assert len(boxes) == model.tree_.node_count
    assert all(a[0] < b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(boxes))
    assert all(x > 0 and x + width < float(picture.get("width")) for _, x, width in boxes)


@pytest.mark.parametrize("size", [None, (16, 9)])
def test_no_text_overlaps_at_thirty_leaves(size):
    model = case("cart")[0].prune(max_leaves=30)
    names = [name.replace("名", "") for name in model.feature_names_in_]
    ax = pyplot.subplots(figsize=size)[1] if size else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        ax = nw.plot_tree(model, max_depth=None, feature_names=names, ax=ax)[0].axes
        extents = [text.get_window_extent() for text in ax.texts]
    assert ODD_NAME not in names and not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
    assert all(ax.bbox.contains(*corner) for extent in extents for corner in extent.corners())
    assert size or min(text.get_fontsize() for text in ax.texts) > 8.9


def test_chinese_names_find_a_font():
    if not any("Noto Sans CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("needs a Chinese font")
    before = dict(matplotlib.rcParams)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # A missing glyph is a warning.
        nw.plot_tree(stump("纹理", ["是", "否"]))[0].figure.savefig(io.BytesIO())
    assert dict(matplotlib.rcParams) == before


def test_large_trees_are_cut_and_say_so():
    assert any(text.startswith("Cut at depth") for text in texts(nw.export_svg(case("regressor")[0])))
    assert not any(text.startswith("Cut") for text in texts(nw.export_svg(stump("x"))))


def test_graphviz_files_and_colours(tmp_path):
    model, handle = stump("色"), io.StringIO()
    assert nw.export_graphviz(model, tmp_path / "t.dot") is nw.export_graphviz(model, handle) is None
    assert (tmp_path / "t.dot").read_text("utf-8") == handle.getvalue() == nw.export_graphviz(model)
    assert 'fillcolor="#ff8c8c"' in nw.export_graphviz(model, filled=True, fill_colors=["red", "blue"])
    assert "y[1]" in nw.export_graphviz(model, class_names=True)
    assert "gini" not in nw.export_graphviz(model, label="none")
    assert "B: 1 (100%)" in nw.export_graphviz(model, class_names=np.array(["A", "B"]))


def test_a_notebook_shows_the_fitted_tree():
    assert nw.export_svg(stump("x")) in stump("x")._repr_mimebundle_()["text/html"]
    assert "Cut at" not in nw.DecisionTreeClassifier()._repr_mimebundle_()["text/html"]
