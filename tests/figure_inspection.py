"""Extracts the artists, points and text of matplotlib figures."""

from itertools import combinations

import numpy as np
from matplotlib.text import Text


def find_artists(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def get_points(ax, gid="rows"):
    return np.concatenate([np.asarray(collection.get_offsets()) for collection in find_artists(ax, gid)])


def get_texts(ax, gid):
    return [text.get_text() for text in find_artists(ax, gid)]


def get_note(ax):
    return " ".join(get_texts(ax, "note")).replace("\n", " ")


def collect_text_boxes(figure):
    """Render `figure` and return the bounding box of each visible Text artist."""
    boxes = {}
    original_draw = Text.draw

    def draw_and_record(text, renderer):
        original_draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = Text.get_window_extent(text, renderer)

    figure.canvas.draw()
    Text.draw = draw_and_record
    try:
        figure.draw(figure.canvas.get_renderer())
    finally:
        Text.draw = original_draw
    return boxes


def assert_legible(figure):
    """Assert that no text is clipped by the edge of `figure` or overlaps other text."""
    boxes = {text: box.padded(-1) for text, box in collect_text_boxes(figure).items()}
    assert boxes
    for text, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for first, second in combinations(boxes, 2):
        assert not boxes[first].overlaps(boxes[second]), (first, second)
