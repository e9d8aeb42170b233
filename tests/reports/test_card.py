import dataclasses
import shutil

from etils import epath
from huggingface_hub import ModelCard

from tests.support import ttig_command
from ttig.reports import card
from ttig.storage import folders, results, runs


def test_it_gives_the_config_the_data_and_the_limits_but_no_path(trained):
    text = (trained / "model/README.md").read_text()
    assert ModelCard(text).data.library_name == "ttig"
    squeezed = " ".join(text.split())
    for fact in ("toy, step 4", "16×16", "200 training photos", "not been scored", "at most 5 words of a caption"):
        assert fact in squeezed
    assert "| `generator.width` | 4 | 48 |" in squeezed
    assert "loss.patch" not in text
    assert str(trained) not in text


def test_it_gives_the_scores_of_the_exported_weights_alone(trained, tmp_path):
    run = epath.Path(shutil.copytree(trained / "run", tmp_path / "run"))
    for step, iou in ((2, 0.111), (2, 0.222), (4, 0.444)):
        line = {"step": step, "weights": folders.digest(runs.generator_at(run, step).generator), "pos_filter": True}
        line |= {"protocol": {"samples": 12, "seed": 0, "network": None, "judge": "ours", "data": "9 other photos"}}
        results.append(run, line | {"scores": {"mask_iou": iou}, "real": {"mask_iou": 0.9}})
    ttig_command("export", "--workdir", run, "--step", 2, "--out", tmp_path / "model")
    text = " ".join((tmp_path / "model/README.md").read_text().split())
    assert "| mask IoU ↑ | 0.222 | 0.900 |" in text
    assert "On **another data set** than it was trained on" in text
    assert "0.111" not in text
    assert "0.444" not in text


def test_names_stay_text(trained):
    run = epath.Path(trained / "run")
    model = dataclasses.replace(runs.model_at(run), classes=["<img src=x>", "a|b\n# c"])
    assert r"1 \<img src=x\>, 2 a\|b # c." in card.write_up(model, run)
