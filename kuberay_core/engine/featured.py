"""Running a root's features around its controller, which therefore needs no code for them."""

from typing import Any

import attrs

from ..model import CreatePod, Document
from .draft import Draft
from .feature import Features, NewPod


def plan_with_features(draft: Draft[Any]) -> None:
    features = draft.operator.features_of(draft.root.kind)
    if draft.root.terminating:
        draft.drop_finalizers("the resource is being deleted", *draft.controller.releases)
        features.clean_up(draft)
    elif features.all and not draft.controller.runs_features:
        problems = features.problems(draft.root)
        for problem in problems:
            draft.report_problem(problem, f"Invalid{draft.controller.kind.name}Spec")
        if any(problem.level in ("invalid", "unsupported") for problem in problems):
            return
        draft.needs += features.keep_wanted(draft)
    draft.controller.plan(draft)
    if draft.actions and features.edit_pods and any(f.enabled(draft.settings) for f in features.edit_pods):
        _edit_new_pods(draft, features)


def _edit_new_pods(draft: Draft[Any], features: Features) -> None:
    edited: dict[tuple[str, Document], Document] = {}
    for position, action in enumerate(draft.actions):
        if isinstance(action, CreatePod):
            key = action.group, action.manifest
            if key not in edited:
                manifest = action.manifest.thaw()
                pod = NewPod(snapshot=draft.snapshot, root=draft.root, group=action.group, manifest=manifest)
                features.edit(pod, draft.root, draft.settings)
                edited[key] = Document.of(manifest)
            draft.actions[position] = attrs.evolve(action, manifest=edited[key])
