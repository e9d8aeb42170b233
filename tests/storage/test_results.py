"""Which step is the best."""

import pytest
from etils import epath

from ttig.storage import folders, results, runs


@pytest.fixture
def best_of(tmp_path):
    """Takes (step, distance, changes to the protocol) for each evaluation."""
    run = epath.Path(tmp_path)
    folders.write_metadata(run, folders.Kind.RUN, fingerprints={"data": "ours"})

    def best(*evaluations, score="fd"):
        for step, distance, changes in evaluations:
            protocol = {"samples": 500, "data": "ours"} | changes
            line = {"step": step, "protocol": protocol, "pos_filter": True, "scores": {score: distance}}
            results.keep_if_best(run, line, {"weights": step})
            results.append(run, line)
        snapshot = runs.generator_at(run, "best")
        assert snapshot.generator["weights"] == snapshot.step
        return snapshot.step

    return best


@pytest.mark.parametrize(
    "other",
    [{"samples": 12}, {"seed": 1}, {"samples": 9000, "data": "other"}, {"samples": 9000, "split": "test, hash"}],
)
def test_other_protocols_do_not_change_it(best_of, other):
    assert best_of((1, 5.0, {}), (2, 3.0, {}), (3, 4.0, {})) == 2
    assert best_of((1, 0.2, other), (3, 0.1, other)) == 2


def test_one_look_changes_nothing_but_a_larger_series_does(best_of):
    assert best_of((2, 3.0, {}), (1, 0.1, {"samples": 12})) == 2
    assert best_of((3, 4.0, {}), (3, 0.1, {"samples": 9000})) == 2
    assert best_of((2, 0.2, {"samples": 9000})) == 3


def test_lines_of_earlier_versions_choose_by_kid_until_there_are_better(best_of):
    assert best_of((1, 0.1, {"network": "x"}), (2, 0.2, {"network": "x"}), score="kid") == 1
    assert best_of((1, 5.0, {}), (2, 3.0, {})) == 2
