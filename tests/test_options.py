import pytest
from hypothesis import given
from hypothesis import strategies as st

from mattestream.errors import InvalidOptionError
from mattestream.options import Options, parse_model

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.text("0123456789,.#%()rgbhsl/- "),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(), inner, max_size=2),
)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("color", "Navy", (0, 0, 128)),
        ("color", "#0A0", (0, 170, 0)),
        ("color", "00ff00", (0, 255, 0)),
        ("color", "rgb(0, 128, 0)", (0, 128, 0)),
        ("color", "rgb(0 128 0)", (0, 128, 0)),
        ("color", "rgba(0, 128, 0, 1)", (0, 128, 0)),
        ("color", "rgb(0, 128, 1)", (0, 128, 1)),
        ("color", "hsl(120, 100%, 50%)", (0, 255, 0)),
        ("color", "Light Blue", (173, 216, 230)),
        ("color", [1, 2, 3], (1, 2, 3)),
        ("color", "", None),
        ("key_color", "AUTO", None),
        ("format", "JPG", "jpeg"),
        ("format", ".png", "png"),
        ("invert", "True", True),
        ("invert", "on", True),
        ("invert", "0", False),
        ("roi", "10, 20, 300, 200", (10, 20, 300, 200)),
        ("roi", [10, 20, 300, 200], (10, 20, 300, 200)),
        ("overlay_at", "(-5 7)", (-5, 7)),
        ("blur", " 12.5 ", 12.5),
        ("blur", "12px", 12),
        ("fit", "Contain\n", "contain"),
    ],
)
def test_option_values_are_normalized(name, value, expected):
    assert getattr(parse_model(Options, {name: value}), name) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("color", "#ff000080"),
        ("color", "rgb(300,0,0)"),
        ("roi", "1,2,3"),
        ("roi", "0,0,0,5"),
        ("threshold", "128"),
        ("blur", "nan"),
        ("blur", "0"),
        ("feather", "1,5"),
        ("quality", "0"),
    ],
)
def test_invalid_value_error_names_the_option(name, value):
    with pytest.raises(InvalidOptionError, match=f"^{name}: "):
        parse_model(Options, {name: value})


def test_the_newest_of_color_and_blur_replaces_the_other():
    options = parse_model(Options, {"color": "red", "feather": 2}).apply_changes({"blur": 5})
    assert (options.color, options.blur, options.feather) == (None, 5, 2)


@given(st.dictionaries(st.sampled_from(list(Options.model_fields)) | st.text(), JSON, max_size=2))
def test_arbitrary_values_are_rejected_or_round_trip(values):
    try:
        options = parse_model(Options, values)
    except InvalidOptionError as error:
        assert len(error.detail) < 2000
    else:
        assert parse_model(Options, options.model_dump(mode="json")) == options
