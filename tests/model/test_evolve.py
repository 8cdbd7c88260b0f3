import attrs
import pytest

from kuberay_core.model._evolve import evolve


@attrs.frozen
class Odd:
    _private: int
    converted: tuple = attrs.field(converter=tuple, kw_only=True)
    derived: int = attrs.field(
        init=False, default=attrs.Factory(lambda self: -self._private, takes_self=True)
    )


@pytest.mark.parametrize("changes", [{}, {"private": 2}, {"converted": [3]}])
def test_it_gives_what_attrs_gives(changes):
    value = Odd(1, converted=[])
    assert evolve(value, **changes) == attrs.evolve(value, **changes)


def test_an_unknown_field_is_refused():
    with pytest.raises(TypeError, match="privat"):
        evolve(Odd(1, converted=[]), privat=2)
