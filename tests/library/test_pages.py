import re
from base64 import b64decode
from xml.etree import ElementTree

import pytest

from amendflow.report.page import Picture, Table, Terms, render
from amendflow.report.style import COLORS, figure, loss_name, short_names, text_width

ODD = ["不正取引", "احتيال", "धोखाधड़ी", "</text><script>", "$\\bad$", "_hidden", "a\x00b\nc"]


@pytest.mark.filterwarnings("error")
def test_names_in_any_script_stay_text_for_the_browser_to_draw():
    canvas, axes = figure("", "", "")
    axes.barh(short_names(ODD), range(len(ODD)))
    parts = [Picture("p", [canvas], legend=dict.fromkeys(ODD, COLORS[0])), Terms("t", dict.fromkeys(ODD, ODD[3]))]
    page = render(ODD[3], "", [*parts, Table("t", ODD, [ODD])])
    assert "<script" not in page
    assert '<meta name="generator" content="amendflow">' in page
    assert "<bdi>_hidden</bdi>" in page
    image = ElementTree.fromstring(b64decode(re.search(r'svg\+xml;base64,([^"]+)', page)[1]))
    texts = list(image.iter("{http://www.w3.org/2000/svg}text"))
    assert {*ODD[:-1], "a b c"} <= {text.text for text in texts}
    shown_at = (390 - 32) / float(image.get("width").removesuffix("pt"))
    assert min(float(re.search(r"([\d.]+)px", text.get("style"))[1]) for text in texts) * shown_at > 12


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        ([f"Customer support request about {end}" for end in ("billing", "shipping", "returns")], "shipping"),
        ([f"Department of the {mid} of northern affairs" for mid in ("interior", "exterior")], "exterior"),
        ([f"お客様からのお問い合わせに関する{end}" for end in ("請求", "配送", "返品")], "配送"),
        (["x" * 40 + "1", "x" * 40 + "2", "x" * 40], "2"),
        ([f"{'a' * 20}{i}{'b' * 20}{j}" for i in "12" for j in "12"], "2"),
        ([1, "1", "a\nb", "a b"], "1"),
        (["fraud", "exactly 16 wide."], "exactly 16 wide."),
    ],
)
def test_long_names_fit_and_can_be_told_apart(names, kept):
    short = short_names(names)
    assert len(set(short)) == len(names)
    assert max(map(text_width, short)) <= 16
    assert kept in short[1]


def test_a_wide_table_is_split_on_a_phone_and_loses_no_column():
    table = Table("", ["%", *["average precision"] * 6], [["student without edges", *["88.4"] * 6]])
    runs = {screen: runs for runs, screens in table.layouts().items() for screen in screens}
    assert len(runs["phone"]) > 1 == len(runs["desktop"])
    assert all([column for run in found for column in run] == [1, 2, 3, 4, 5, 6] for found in runs.values())


def test_a_loss_of_the_users_own_keeps_its_name():
    assert (loss_name("loss/task"), loss_name("loss/my_term")) == ("error on the labels", "my term")
