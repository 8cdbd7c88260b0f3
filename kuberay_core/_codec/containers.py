"""Which of a live pod's containers runs Ray, and whether the kubelet will start a container again."""

from ..model._errors import Problem
from .fields import NO_FIELDS, Fields, get_mapping, get_mappings, get_text, get_texts
from .scalars import ShapeError

_PATH = "spec.containers[]"
_RULE = f"{_PATH}.restartPolicyRules[]"


def ray_container(spec: Fields) -> Fields:
    """The one that runs `ray start`, or else the first. Admission may have put a proxy before it."""
    containers = get_mappings(spec, "containers", "spec")
    return max(containers, key=_signs_of_ray) if len(containers) > 1 else next(iter(containers), NO_FIELDS)


def _signs_of_ray(container: Fields) -> tuple[bool, bool]:
    """The variable is the surer sign: a script can hide the command, and a job's entrypoint can quote it."""
    variables = (entry.get("name") for entry in get_mappings(container, "env", _PATH))
    command = " ".join((*get_texts(container, "command", _PATH), *get_texts(container, "args", _PATH)))
    return "KUBERAY_GEN_RAY_START_CMD" in variables, "ray start" in command


def will_restart(container: Fields, spec: Fields, exit_code: int) -> bool:
    """The kubelet goes by the container's own rules, then by its own policy, then by the pod's."""
    for rule in get_mappings(container, "restartPolicyRules", _PATH):
        codes = get_mapping(rule, "exitCodes", _RULE)
        values = codes.get("values") or ()
        if not (isinstance(values, list | tuple) and all(type(value) is int for value in values)):
            raise ShapeError(Problem(f"{_RULE}.exitCodes.values", "expected a list of integers"))
        if codes and (exit_code in values) == (get_text(codes, "operator", f"{_RULE}.exitCodes") == "In"):
            return True  # every action that a rule can name restarts its container
    policy = get_text(container, "restartPolicy", _PATH) or get_text(spec, "restartPolicy", "spec")
    return exit_code != 0 if policy == "OnFailure" else policy != "Never"
