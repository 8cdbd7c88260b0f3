import attrs
import pytest

from kuberay_core.model._evolve import evolve, maker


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


@attrs.frozen
class Plain:
    _private: int
    converted: tuple = attrs.field(default=(), converter=tuple)
    named: str = attrs.field(default="", kw_only=True)


@pytest.mark.parametrize("changes", [{}, {"private": 2}, {"converted": [3], "named": "x"}])
def test_a_class_that_only_stores_its_fields_is_built_as_attrs_builds_it(changes):
    value = maker(Plain)(1, [2])
    assert (type(value), value) == (Plain, Plain(1, (2,)))
    changed = evolve(value, **changes)
    assert (type(changed), changed) == (Plain, attrs.evolve(value, **changes))
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        changed.named = "y"


def test_a_validator_is_never_passed_over():
    checked = attrs.make_class(
        "Checked", {"size": attrs.field(validator=attrs.validators.gt(0))}, frozen=True
    )
    for build in (lambda: maker(checked)(0), lambda: evolve(checked(1), size=0)):
        with pytest.raises(ValueError, match="size"):
            build()
