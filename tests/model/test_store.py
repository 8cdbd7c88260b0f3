"""The store, against a plain dict."""

import random

from kuberay_core import update
from tests import builders as b
from tests.support import snapshot


def test_lookups_follow_any_run_of_changes_and_leave_earlier_snapshots_alone():
    chance, clusters = random.Random(0), [b.ray_cluster(name=name) for name in "ab"]
    current, truth, history = snapshot([]), {}, []
    for _ in range(1500):
        pod = b.worker(chance.choice(clusters), 0, meta={"name": f"p{chance.randrange(300)}"})
        if chance.random() < 0.7:
            current = update(current, changed=[pod])
            truth[pod["metadata"]["name"]] = pod["metadata"]["labels"]["ray.io/cluster"]
        else:
            current = update(current, deleted=[pod])
            truth.pop(pod["metadata"]["name"], None)
        history.append((current, {name for name, cluster in truth.items() if cluster == "a"}))
    for past, expected in history[::7]:
        assert {pod.name for pod in past.objects.pods("ml", "a")} == expected
