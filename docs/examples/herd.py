"""All that the check of a process needs to know of a kind: a Herd has `spec.size` pods, each with an index.

kuberay-core check --command ./my-operator --operator herd:herds herd.yaml
"""

from kuberay_core import Kind
from kuberay_core.live import Declaration

herds = Declaration(
    Kind("example.com/v1", "Herd", "herds", has_status=True), replicas="spec.size", index="example.com/index"
)
