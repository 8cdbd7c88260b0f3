"""The kinds that the simulator keeps."""

from ..ray.defaults import KUBERAY

KINDS, BY_NAME, ROOT_KINDS = KUBERAY.kinds, KUBERAY.by_name, tuple(KUBERAY.by_root)
