"""The paper's baselines and ablations, at the size `coco`, `toy` or `photos`: --config ablation:SIZE,VARIANT.

    ttig pretrain --config ablation:toy,no_pos --data DATA --workdir ENCODERS
    ttig train --config ablation:toy,no_pos --data DATA --encoders ENCODERS --workdir RUN

Variants that agree on the POS filter can share their encoders. docs/ablations.md describes them.
"""

from ttig import UserError, config

_CONTROLGAN_SEG = {
    "text.pos_filter": False,
    "loss.patch": 0.0,
    "loss.structure": 0.0,
    "generator.mask_fusion": "concatenation",
}
VARIANTS = {
    "full": {},
    "no_pos": {"text.pos_filter": False},  # `ttig evaluate --filter-captions` makes it the paper's "w/o POS*".
    "concat": {"generator.mask_fusion": "concatenation"},
    "no_refined": {"loss.patch": 0.0},
    "no_structure": {"loss.structure": 0.0},
    "controlgan_seg": _CONTROLGAN_SEG,
    "attngan_seg": _CONTROLGAN_SEG
    | {
        "generator.channel_attention": False,
        "loss.word_level": 0.0,
        "loss.perceptual": 0.0,
        "discriminator.sees_mask": True,  # Nothing else would tie the generator to it.
    },
}
# Each but the last switches one of the paper's ideas in `photos64`.
PHOTO_VARIANTS = {
    "full": {},
    "no_pos": VARIANTS["no_pos"],
    "concat": VARIANTS["concat"],
    "patch": {  # The stages' own discriminators, with no other loss.
        "generator.stages": 3,
        "discriminator.width": 16,
        "loss.conditional": 0.0,
        "loss.structure": 0.0,
        "loss.word_level": 0.0,
    },
    "structure": {"loss.head_structure": 1.0},
    "paper": {"pretrain.steps": 480, "pretrain.checkpoint_every": 160},  # Of `coco_small` instead.
}


def get_config(choice: str = "") -> config.Config:
    size, _, variant = choice.partition(",")
    variants = PHOTO_VARIANTS if size == "photos" else VARIANTS
    if size not in ("coco", "toy", "photos") or variant not in variants:
        raise UserError(
            f"Write --config ablation:SIZE,VARIANT, with coco or toy and one of {', '.join(VARIANTS)}, "
            f"or with photos and one of {', '.join(PHOTO_VARIANTS)}."
        )
    if size == "toy":
        settings = _papers_recipe_at_toy_size()
    elif size == "photos":
        settings = config.load("coco_small" if variant == "paper" else "photos64")
    else:
        settings = config.load("coco")
    settings.update_from_flattened_dict(variants[variant])
    return settings


def _papers_recipe_at_toy_size() -> config.Config:
    """`toy` leans on the perceptual loss so far that it would hide what the other terms do."""
    settings = config.load("toy")
    settings.discriminator.update(norm="batch", sees_mask=False)
    settings.loss.update(perceptual=30.0, damsm=0.5, kl=1.0)
    settings.pretrain.max_words = settings.train.max_words = 12  # Room for whole captions.
    settings.train.update(steps=800, checkpoint_every=400, generator_learning_rate=4e-3)
    return settings
