import matplotlib
import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.fixture
def assert_legible():
    """Check that no two texts of a picture overlap, and that none leaves the figure."""

    def check(ax):
        ax.figure.draw_without_rendering()
        boxes = [(text.get_text(), text.get_window_extent()) for text in ax.texts]
        for k, (text, box) in enumerate(boxes):
            assert ax.figure.bbox.contains(*box.min) and ax.figure.bbox.contains(*box.max), text
            for other, other_box in boxes[:k]:
                assert not box.padded(-0.7).overlaps(other_box.padded(-0.7)), (text, other)

    return check
