import pytest

from transpile.targets.names import Namer, identifier


@pytest.mark.parametrize(
    ("wish", "name"),
    [
        ("café", "cafe"),
        ("Δt", "Delta_t"),
        ("速", "u901f_"),
        ("__x__y", "x_y"),
        ("_1", "v1"),
        ("_", "v"),
        ("s.a", "s_a"),
    ],
)
def test_identifier(wish, name):
    assert identifier(wish) == name


def test_names_are_unique_and_never_reserved():
    namer = Namer({"let", "x_2"})
    assert [namer.fresh(wish) for wish in ("let", "let_", "x", "x", "_x")] == ["let_", "let_2", "x", "x_3", "x_4"]


def test_a_local_and_a_global_never_hide_each_other():
    top = Namer()
    top.name("helper", "dot")
    local = top.child()
    assert (local.name(1, "dot"), local.name(2, "cross"), local.name("helper", "")) == ("dot_2", "cross", "dot")
    assert top.name("later helper", "cross") == "cross_2"
    assert top.child().name(2, "i") == top.child().name(3, "i") == "i"
