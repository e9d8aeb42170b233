"""`ttig evaluate`: scores one checkpoint of a run, or each as it appears. It never touches the trainer's files."""

import dataclasses
import functools
import time
from typing import Literal

from etils import epath

from ttig import hosts
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.errors import UserError
from ttig.evaluation import tables
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.evaluation.scorer import Options, Scorer
from ttig.storage import checkpoints, folders, results, runs
from ttig.storage.exported import Exported


@dataclasses.dataclass
class Evaluation:
    workdir: epath.Path
    data: epath.Path | None = None  # Each of these three is by default the run's own.
    judge: epath.Path | None = None
    inception: str | None = None
    options: Options = dataclasses.field(default_factory=Options)

    def score(self, step: int | Literal["best"] | None = None, save_images: epath.Path | None = None) -> None:
        if save_images:
            hosts.on_lead(lambda: folders.require_unused(save_images))
        self._record(hosts.on_lead(lambda: runs.generator_at(self.workdir, step)), save_images)

    def score_if_new(self) -> None:
        """Scores the latest checkpoint, unless it has its line already."""
        steps, _ = hosts.on_lead(self._progress)
        if not steps or steps[-1] not in self._scored_steps():
            self.score()

    def watch(self, poll_seconds: float) -> None:
        """Scores each checkpoint that has no line yet, oldest first, until training has ended."""
        hosts.say(f"evaluate: watching {self.workdir}.")
        unreadable: set[int] = set()
        while True:
            steps, ended = hosts.on_lead(self._progress)
            scored = self._scored_steps() if steps else set()
            if waiting := [step for step in steps if step not in scored | unreadable]:
                try:
                    found = hosts.on_lead(functools.partial(runs.generator_at, self.workdir, waiting[0]))
                except UserError:
                    if hosts.on_lead(self._progress)[0][-1] == waiting[0]:  # Retention never removes the latest.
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

    def _progress(self) -> tuple[list[int], str | None]:
        """The saved steps, and how training has ended, if it has."""
        if not folders.is_ours(self.workdir):
            return [], None
        manifest, steps = folders.read_manifest(self.workdir, folders.Kind.RUN), checkpoints.steps(self.workdir)
        finished = max(steps, default=0) >= manifest["config"]["train"]["steps"]
        return steps, "finished" if finished else "diverged" if manifest.get("diverged") else None

    def _scored_steps(self) -> set[int]:
        setting = self._setting
        lines = hosts.on_lead(lambda: results.read(self.workdir))
        return {line["step"] for line in lines if setting.items() <= line.items()}

    def _record(self, found: runs.Snapshot, save_images: epath.Path | None = None) -> None:
        scores = self._scorer.score(found.generator, save_images)
        line = {"step": found.step, "weights": folders.digest(found.generator), **self._setting}
        line |= {"scores": scores, "real": self._scorer.real_scores}
        merit = -scores["kid"] if scores["kid"] is not None else scores["r_precision"] or 0.0

        def write() -> bool:  # The line comes last: a watcher that is killed before it does both again.
            best = results.keep_if_best(self.workdir, line, results.Best(found.step, merit, found.generator))
            results.append(self.workdir, line)
            return best

        best = hosts.on_lead(write)
        hosts.say(f"\nStep {found.step:,}{', the best so far' * best}:\n{tables.one_result(line)}\n")

    @property
    def _setting(self) -> results.Line:
        """What the lines of this evaluation have in common."""
        return {"protocol": self._scorer.protocol, "pos_filter": self._scorer.pos_filter}

    @functools.cached_property
    def _model(self) -> Exported:
        return runs.model_of(self.workdir, runs.Snapshot(0, {}))

    @functools.cached_property
    def _scorer(self) -> Scorer:
        data = Prepared.open(self.data or epath.Path(folders.read_manifest(self.workdir, folders.Kind.RUN)["data"]))
        judge = Judge.load(self.judge or self.workdir / runs.ENCODERS_FOLDER)
        classifier = Classifier.unless_none(self.inception or self._model.config.pretrained.inception)
        return Scorer(self._model, data, judge, classifier, self.options, Pipeline)
