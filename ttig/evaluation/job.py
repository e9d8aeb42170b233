"""`ttig evaluate`: scores one checkpoint of a run, or each as it appears. It never touches the trainer's files."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from etils import epath

from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.errors import UserError
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.evaluation.scorer import Networks, Options, Scorer
from ttig.runtime import hosts
from ttig.segmentation.features import FeatureNetwork
from ttig.storage import checkpoints, files, folders, history, results, runs
from ttig.storage.importers import pretrained


class _Progress(NamedTuple):
    steps: list[int]  # The saved ones.
    ending: Literal["finished", "diverged"] | None


@dataclasses.dataclass
class Evaluation:
    workdir: epath.Path
    data: epath.Path | None = None  # Each of these three is by default what the run names.
    features: str | None = None
    inception: str | None = None
    judge: epath.Path | Literal["run"] | None = None  # By default, one is fitted.
    options: Options = dataclasses.field(default_factory=Options)
    show: Callable[[results.Line, bool], None] = lambda line, is_best: None  # Gets each new result.
    _scorers: dict[str, Scorer] = dataclasses.field(default_factory=dict, init=False)

    def score(self, step: int | Literal["best"] | None = None, save_images: epath.Path | None = None) -> results.Line:
        if save_images:
            hosts.on_lead(lambda: folders.require_unused(save_images))
        return self._record(hosts.on_lead(lambda: runs.generator_at(self.workdir, step)), save_images)

    def score_if_new(self) -> None:
        """Scores the latest checkpoint, unless it has its line already."""
        steps, _ = hosts.on_lead(self._progress)
        if not steps or self._unscored(steps[-1:]):
            self.score()

    def watch(self, poll_seconds: float) -> None:
        """Scores each checkpoint that has no line yet, oldest first, until training has ended."""
        hosts.say(f"evaluate: watching {self.workdir}.")
        unreadable: set[int] = set()
        while True:
            steps, ended = hosts.on_lead(self._progress)
            if waiting := self._unscored([step for step in steps if step not in unreadable]):
                try:
                    found = hosts.on_lead(functools.partial(runs.generator_at, self.workdir, waiting[0]))
                except UserError:
                    if hosts.on_lead(self._progress).steps[-1] == waiting[0]:  # Retention never removes the latest.
                        raise
                    hosts.say(f"evaluate: skipping step {waiting[0]:,}, whose checkpoint was deleted or is damaged.")
                    unreadable.add(waiting[0])
                else:
                    self._record(found)
            elif ended:
                hosts.say(f"evaluate: training has {ended}, and every checkpoint is scored.")
                return
            else:
                time.sleep(poll_seconds)

    def _progress(self) -> _Progress:
        if not folders.is_ours(self.workdir):
            _require_room_for_a_run(self.workdir)
            return _Progress([], None)
        metadata, steps = folders.read_metadata(self.workdir, folders.Kind.RUN), checkpoints.steps(self.workdir)
        finished = max(steps, default=0) >= metadata["config"]["train"]["steps"]
        if finished:
            return _Progress(steps, "finished")
        return _Progress(steps, "diverged" if metadata.get("diverged") else None)

    def _unscored(self, steps: Sequence[int]) -> list[int]:
        if not steps:  # The run may not exist yet.
            return []
        lines, metadata = hosts.on_lead(lambda: results.read(self.workdir)), self._metadata()

        def is_scored(step: int) -> bool:
            wanted = {"step": step, **_setting(self._scorer_of(step, metadata))}
            return any(wanted.items() <= line.items() for line in lines)

        return [step for step in steps if not is_scored(step)]

    def _record(self, found: runs.Snapshot, save_images: epath.Path | None = None) -> results.Line:
        metadata = self._metadata()
        scorer = self._scorer_of(found.step, metadata)
        scores = scorer.score(found.generator, save_images)
        line = {"step": found.step, "weights": folders.digest(found.generator), **_setting(scorer)}
        line |= {"scores": scores, "real": scorer.real_scores, "not_independent": scorer.not_independent}
        is_the_runs_own = scorer.protocol["data"] == metadata["fingerprints"]["data"] and not self.features
        probe = scorer.probe if is_the_runs_own else None

        def write() -> bool:  # The line comes last: a watcher that is killed before it does both again.
            if probe:
                probe.save(self.workdir)
            leads_its_protocol = results.keep_if_best(self.workdir, line, found.generator)
            results.append(self.workdir, line)
            return leads_its_protocol and _chooses_the_best_step(self.workdir, line)

        self.show(line, hosts.on_lead(write))
        return line

    def _metadata(self) -> history.Metadata:
        return hosts.on_lead(lambda: folders.read_metadata(self.workdir, folders.Kind.RUN))

    def _scorer_of(self, step: int, metadata: history.Metadata) -> Scorer:
        """One serves all the steps that were trained with the same settings."""
        key = results.key(history.settings_at(metadata, step))
        if key not in self._scorers:
            recipe = runs.recipe_at(self.workdir, step)
            data = Prepared.open(self.data) if self.data else _data_of(self.workdir, metadata)
            data.require_split(self.options.split)  # Before any download.
            self._scorers[key] = Scorer(recipe, data, self._networks(recipe), self.options, Pipeline)
        return self._scorers[key]

    def _networks(self, recipe: runs.Recipe) -> Networks:
        judge = None
        if self.judge:
            judge = Judge.of(recipe.encoders) if isinstance(self.judge, str) else Judge.load(self.judge)
        inception = self.inception or pretrained.source_of(recipe.config, "inception")
        return Networks(FeatureNetwork.load(recipe.config, self.features), Classifier.unless_none(inception), judge)


def _require_room_for_a_run(folder: epath.Path) -> None:
    """A watcher may start before its trainer, but no trainer takes a folder that holds other things."""
    entries = [entry for entry in folder.iterdir() if not files.is_draft(entry)] if folder.is_dir() else []
    if runs_inside := [entry for entry in entries if folders.kind_of(entry) == folders.Kind.RUN]:
        raise UserError(f"{folder} is not a run, but holds one. Give --workdir {runs_inside[0]}.")
    if any(entry.name != runs.ENCODERS_FOLDER for entry in entries) and not folders.is_ours(folder):
        raise UserError(f"{folder} is not a run, and is not empty. Give the --workdir of `ttig train`.")


def _chooses_the_best_step(workdir: epath.Path, line: results.Line) -> bool:
    return results.protocol_key(line) in map(results.protocol_key, results.choosing(workdir))


def _setting(scorer: Scorer) -> results.Line:
    """What the lines of one scorer have in common."""
    return {"protocol": scorer.protocol, "pos_filter": scorer.pos_filter}


def _data_of(run: epath.Path, metadata: history.Metadata) -> Prepared:
    """The data set that trained the run: where it was then, or beside the run if the two have moved together."""
    stored = epath.Path(metadata["data"])
    for folder in (stored, *(parent / stored.name for parent in files.absolute(run).parents[:2])):
        if folders.kind_of(folder) == folders.Kind.DATA:
            data = Prepared.open(folder)
            if data.fingerprint == metadata["fingerprints"]["data"]:
                return data
    raise UserError(f"The data set that trained {run} is no longer in {stored}. Name it, or another, with --data.")
