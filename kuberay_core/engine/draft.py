"""One root's plan while it is being made.

Each base class has one job: `Timeline` the waits and the requeue, `Ledger` the memory, `Writer` actions
and reports, and `Keeper` owned objects. This class adds the root's own status and finalizers.
"""

from types import NoneType
from typing import TypeVar, get_args

import attrs

from .._codec.strict import read
from ..model import InputError, RootMemory, WriteStatus
from ..model._evolve import maker
from .keeper import Keeper
from .writer import R

S = TypeVar("S")

STATUS = "write status"
_write_status = maker(WriteStatus)


class Draft(Keeper[R]):
    """What a controller's `plan` is given. It reads `root` and `objects`, and calls the verbs."""

    def own_settings(self, cls: type[S]) -> S:
        """`Settings.custom`, read strictly as a frozen attrs class of the controller's own."""
        return read(self.settings.custom.thaw(), cls, "settings.custom")

    def write_status(self, status: object, reason: str, needs: tuple[str, ...] = ()) -> None:
        """Replace the root's status, unless that would change nothing."""
        previous = getattr(self.root, "status", None)
        if type(status) is not type(previous):
            self._check_status(status)
        if status != previous and self.ref not in self.unmet:
            self.do(
                _write_status(
                    root=self.ref,
                    resource_version=self.root.resource_version,
                    status=status,
                    previous=previous,
                    reason=reason,
                    step=STATUS,
                    needs=needs,
                )
            )

    def _check_status(self, status: object) -> None:
        field = attrs.fields_dict(type(self.root)).get("status")
        if field is None:
            raise InputError(
                "write_status: the root's class has no `status`; give its Kind a `type` with one"
            )
        classes = [cls for cls in get_args(field.type) or (field.type,) if cls is not NoneType]
        if type(status) not in classes:
            raise InputError(
                f"write_status: expected a status of the root's own type ({classes[0].__name__})"
            )

    @property
    def has_finalizer(self) -> bool:
        return self.controller.finalizer in self.root.meta.finalizers

    def hold_finalizer(self, reason: str, name: str = "") -> tuple[str, ...]:
        """Add a finalizer, by default the controller's. Every later create needs the steps returned."""
        name = name or self.controller.finalizer
        if not name:
            raise InputError(f"the controller of {self.controller.kind.name} has none; give it a `finalizer`")
        if name not in self._finalizers:
            step = self._set_finalizers((*self._finalizers, name), f"add the finalizer, {reason}", "guard")
            self._guard = (step,)
            # The patch was withheld, and only a fresher root can tell if it is needed.
            if self.ref in self.unmet:
                self._held.add(step)
        return self._guard

    def release_finalizer(self, reason: str, *others: str) -> None:
        """Remove the controller's finalizer, and any `others`."""
        self.drop_finalizers(reason, self.controller.finalizer, *others)

    def drop_finalizers(self, reason: str, *names: str, needs: tuple[str, ...] = ()) -> None:
        rest = tuple(name for name in self._finalizers if name not in names)
        if rest != self._finalizers:
            self._set_finalizers(rest, f"remove the finalizer: {reason}", "release", needs)

    def _set_finalizers(
        self, names: tuple[str, ...], reason: str, purpose: str, needs: tuple[str, ...] = ()
    ) -> str:
        """The list is written whole, so a second change in one pass builds on the first."""
        self._finalizers = names
        return self.patch(self.root, {"metadata": {"finalizers": list(names)}}, reason, purpose, needs)

    def finish(self) -> RootMemory:
        """Add the requeue, and return what is still worth remembering. The engine calls this."""
        if requeue := self._requeue():
            self.actions.append(requeue)
        return self._remembered(tuple(self._announced))
