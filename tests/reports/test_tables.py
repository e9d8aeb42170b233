from ttig.reports import tables

PROTOCOL = {"samples": 100, "seed": 0, "network": None, "judge": "ours", "data": "9 photos"}


def report(real, **more):
    scores = {"mask_iou": 0.5, "mask_iou_std": 0.02, "r_precision": 0.2, "r_precision_std": 0.06, "colour": 0.5}
    return " ".join(tables.one_result({"protocol": PROTOCOL, "scores": scores, "real": real, **more}).split())


def test_it_shows_standard_errors_and_trusts_judges_that_pass_the_photos():
    text = report({"mask_iou": 0.9, "shuffled_mask_iou": 0.4, "r_precision": 0.2, "shuffled_r_precision": 0.01})
    assert "| mask IoU ↑ | 0.500 ± 0.020 | 0.900 |" in text
    assert "| R-precision % ↑ | 20.0 ± 2.0 | 20.0 |" in text
    assert "unreliable" not in text


def test_it_warns_of_each_judge_that_fails_on_the_photos_or_trained_the_generator():
    real = {"mask_iou": 0.28, "colour": 0.3, "r_precision": 0.04, "r_precision_std": 0.06, "shuffled_r_precision": 0.01}
    text = report(real, not_independent=["r_precision"])
    assert "mask IoU is unreliable here: even the real photos get only 0.280." in text
    assert "colour is unreliable" in text
    assert "R-precision is unreliable here: the real photos get 4.0, which is not clearly above chance, 1.0." in text
    assert "helped to train the generator: R-precision." in text
