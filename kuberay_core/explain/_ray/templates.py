"""What the API server accepts in any pod, and no node can run."""

import re
from collections.abc import Iterator, Mapping

from ...engine import syntax
from ...model import PodTemplate, Problem, Quantity
from ...model._template import Resources
from .._codes import Code
from .._envelope import unfilled
from .._loose import amounts, items, mapping, text

_IMAGE = re.compile(
    r"([-\w.\[\]:]++/)?[a-z0-9][-a-z0-9._/]*+(:\w[-\w.]{0,127})?(@[-\w+.]+:[0-9a-fA-F]{32,})?", re.A
)
_REFERENCES = {"persistentVolumeClaim": "claimName", "secret": "secretName", "configMap": "name"}
_GPU = "nvidia.com/gpu"
_LIKE_GPU = re.compile(r"(?i)n[iv]{2}dia(\.\w+)?/gpus?")
_LEAST_BYTES = 2**20
_TOO_MANY_CORES = 500  # which people write for 500m


def template_advice(template: PodTemplate) -> Iterator[Problem]:
    pod = template.spec
    for field, containers in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        for position, one in enumerate(containers):
            yield from (
                p.under(f"spec.{field}[{position}]") for p in container_advice(one.image, one.resources)
            )
    written = mapping(template.document.thaw(), "spec")
    for position, secret in enumerate(items(written, "imagePullSecrets")):
        yield from _reference(
            f"spec.imagePullSecrets[{position}].name", text(secret, "name"), "it is not used"
        )
    for position, volume in enumerate(items(written, "volumes")):
        yield from (problem.under(f"spec.volumes[{position}]") for problem in _volume(volume))


def _reference(path: str, name: str, result: str) -> Iterator[Problem]:
    if name and not syntax.is_subdomain(name):
        message = f"cannot be an object's name, so {result}"
        yield Code.BAD_REFERENCE.at(path, message, unfilled(name) or "correct it")


def _volume(volume: object) -> Iterator[Problem]:
    for source, key in _REFERENCES.items():
        yield from _reference(f"{source}.{key}", text(volume, source, key), "the pod never starts")
    if not re.fullmatch("(Memory|HugePages.*)?", text(volume, "emptyDir", "medium")):
        message = "is not one that a node knows, so the pod never starts"
        yield Code.DOUBTFUL.at("emptyDir.medium", message, "write Memory, or remove it")
    yield from (problem.under("emptyDir") for problem in _amounts(amounts(volume, "emptyDir")))


def storage_advice(claim: str, size: Quantity | None) -> Iterator[Problem]:
    yield from _reference("claimName", claim, "the head never starts")
    yield from _amounts({} if size is None else {"size": size})


def container_advice(image: str, resources: Resources) -> Iterator[Problem]:
    if image.strip() and not _IMAGE.fullmatch(image.strip()):
        remedy = unfilled(image) or "write it as registry/name:tag, with the name in lower case"
        yield Code.BAD_IMAGE.at("image", "is not the name of an image, so the pod never starts", remedy)
    for field, given in (("limits", resources.limits), ("requests", resources.requests)):
        yield from (problem.under(f"resources.{field}") for problem in _amounts(given))


def _amounts(given: Mapping[str, Quantity]) -> Iterator[Problem]:
    for name, amount in given.items():
        if name in ("memory", "ephemeral-storage", "sizeLimit", "size") and 0 < amount.units < _LEAST_BYTES:
            message = f"is {amount}, which is less than a megabyte: m means thousandths of a byte"
            yield Code.ODD_UNIT.at(
                name, message if "m" in str(amount) else f"is {amount} bytes", "use Mi or Gi"
            )
        elif name == "cpu" and amount.units >= _TOO_MANY_CORES:
            yield Code.ODD_UNIT.at(name, f"is {amount.units:,} cores", "m means thousandths of a core")
        elif name != _GPU and _LIKE_GPU.fullmatch(name):
            yield Code.BAD_REFERENCE.at(name, "is not what nodes call a GPU, so none fits", f"write {_GPU}")
