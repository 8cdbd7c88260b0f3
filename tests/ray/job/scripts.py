"""The command of a job's submitter, as a kubelet would start it."""

import re

from kuberay_core import Create
from tests import builders as b
from tests.support import of_type, planned

from .cases import on_own_cluster


def submitter_command(mode, **spec):
    if mode == "SidecarMode":
        spec = {"rayClusterSpec": b.cluster_spec(), **spec}
        (create,) = of_type(planned([b.ray_job("Initializing", submissionMode=mode, **spec)]), Create)
        template = create.manifest.thaw()["spec"]["headGroupSpec"]["template"]
    else:
        (create,) = of_type(planned(on_own_cluster("Initializing", **spec)), Create)
        template = create.manifest.thaw()["spec"]["template"]
    container = template["spec"]["containers"][-1]
    env = {entry["name"]: entry.get("value", "") for entry in container["env"]}

    def expanded(text):
        return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), text)

    return [expanded(word) for word in (*container["command"], *container["args"])]
