"""The losses and the alternating step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.baseline import frozen, networks, weights
from benchmarks.workload import Workload
from ttig.config import Config


def fake(logits: Tensor, valid: Tensor | None = None) -> Tensor:
    return F.softplus(logits).mean() if valid is None else (F.softplus(logits) * valid).sum() / valid.sum().clamp(1)


def real(logits: Tensor) -> Tensor:
    return fake(-logits)


def word_match(regions: Tensor, words: Tensor, sentence: Tensor, padding: Tensor) -> Tensor:
    contexts = (words @ regions.mT).softmax(-1) @ regions
    mean_word = words.sum(1, keepdim=True) / (~padding).sum(1)[:, None, None]
    importance = (words * mean_word).sum(-1).masked_fill(padding, -torch.inf).softmax(-1)
    return (importance * (words * contexts).sum(-1)).sum(-1)


def damsm(regions: Tensor, overall: Tensor, text: Sequence[Tensor], related: Tensor, gammas: Config) -> Tensor:
    words, sentence, padding = text
    scores = torch.einsum("ird,btd->ibtr", regions, words).masked_fill(padding[..., None], -torch.inf)
    contexts = torch.einsum("ibtr,ird->ibtd", (gammas.gamma1 * scores.softmax(2)).softmax(3), regions)
    by_words = (gammas.gamma2 * F.cosine_similarity(contexts, words, dim=-1)).masked_fill(padding, -torch.inf)
    by_sentence = F.normalize(overall) @ F.normalize(sentence).T
    return sum(matching(gammas.gamma3 * scores, related) for scores in (by_words.logsumexp(-1), by_sentence))


def matching(logits: Tensor, related: Tensor) -> Tensor:
    labels = torch.arange(len(logits), device=logits.device)
    logits = logits.masked_fill(related & (labels[:, None] != labels), -torch.inf)
    return F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)


def crops(images: Tensor, corners: Tensor, size: int) -> Tensor:
    rows, columns = (corners.T[..., None] + torch.arange(size, device=images.device)).unbind()
    examples = torch.arange(len(images), device=images.device)[:, None, None]
    return images.movedim(1, -1)[examples, rows[:, :, None], columns[:, None]].movedim(-1, 1)


class Baseline(nn.Module):
    """Eager float32 by default. `tuned` adds channels-last, a fused optimiser and ttig's algebraic savings."""

    def __init__(self, config: Config, work: Workload, device: str, tuned: bool, bfloat16: bool = False) -> None:
        super().__init__()
        self.config, self.device = config, device
        self.sizes = [config.generator.image_size >> i for i in reversed(range(config.generator.stages))]
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.autocast = torch.autocast(device, torch.bfloat16, enabled=bfloat16)
        self.text_encoder = frozen.TextEncoder(work.frozen.text_encoder).requires_grad_(False)
        self.image_encoder = frozen.ImageEncoder(work.frozen.image_encoder, config.image_encoder.inception_size)
        self.image_encoder.requires_grad_(False)
        self.vgg = frozen.Vgg(work.frozen.vgg).requires_grad_(False)
        self.generator, self.ema = (
            weights.load(networks.Generator(config, self.sizes, tuned), work.generator, work.batch_stats)
            for _ in range(2)
        )
        self.ema.eval().requires_grad_(False)
        self.discriminators = nn.ModuleDict(
            {
                name: networks.Discriminator(config, s, tuned)
                for name, s in zip(work.discriminators, self.sizes, strict=True)
            }
        )
        weights.load(self.discriminators, work.discriminators)
        self.to(device, memory_format=self.layout)
        betas, train = (config.adam.beta1, config.adam.beta2), config.train
        self.generator_optimizer, self.discriminator_optimizer = (
            torch.optim.Adam(module.parameters(), rate, betas, fused=tuned or None)
            for module, rate in (
                (self.generator, train.generator_learning_rate),
                (self.discriminators, train.discriminator_learning_rate),
            )
        )

    def compile_networks(self) -> None:
        for module in (self.generator, self.ema, self.vgg, self.image_encoder, *self.discriminators.values()):
            module.compile(dynamic=False)

    def noise(self, count: int) -> list[Tensor]:
        widths = self.config.generator.noise_width, self.config.generator.condition_width
        return [torch.randn(count, width, device=self.device) for width in widths]

    def corners(self, count: int) -> dict[tuple[int, int], Tensor]:
        """Of the crops that discriminator i takes from stage k."""
        return {
            (i, k): torch.randint(self.sizes[k] - self.sizes[i] + 1, (count, 2), device=self.device)
            for k in range(len(self.sizes))
            for i in range(k)
        }

    @torch.no_grad()
    def sample(self, segmentation: Tensor, word_ids: Tensor, noise: Sequence[Tensor]) -> Tensor:
        text = self.text_encoder(word_ids)
        with self.autocast:
            (images,), _ = self.ema((segmentation[:, None] > 0).float(), *text, *noise)
        return ((images + 1) * 127.5).round().byte().movedim(1, -1)

    def step(
        self, batch: Sequence[Tensor], noise: Sequence[Tensor], corners: dict[tuple[int, int], Tensor]
    ) -> dict[str, Tensor]:
        """Returns each player's weighted loss, and leaves the gradients in place."""
        pixels, segmentation, word_ids, image_id = batch
        weight, stages = self.config.loss, list(enumerate(self.discriminators.values()))
        photos, objects = (
            [F.adaptive_avg_pool2d(x, size).contiguous(memory_format=self.layout) for size in self.sizes]
            for x in (pixels.movedim(-1, 1) / 127.5 - 1, (segmentation[:, None] > 0).float())
        )
        related = (image_id[:, None] == image_id) | (word_ids[:, None] == word_ids).all(-1)
        text = self.text_encoder(word_ids)
        other, differs = [x.roll(1, 0) for x in text], ~related.roll(1, 1).diagonal()
        sentence = text[1]

        def patches(images: Sequence[Tensor], i: int) -> list[Tensor]:
            found = [crops(images[k], corners[i, k], self.sizes[i]) for k in range(i + 1, len(images))]
            return [x.contiguous(memory_format=self.layout) for x in found]

        with self.autocast:
            fakes, kl = self.generator(objects[-1], *text, *noise)
        detached = [x.detach() for x in fakes]

        self.discriminators.requires_grad_(True).zero_grad()
        discriminator_loss = torch.zeros((), device=self.device)
        for i, d in stages:
            photo, made, s = photos[i], detached[i], objects[i]
            mixed = [s * made + (1 - s) * photo, s * photo + (1 - s) * made]
            with self.autocast:
                regions, tops = d.encode([photo, made, *mixed, *patches(photos, i), *patches(detached, i)])
                u = [d.unconditional(top) for top in tops]
                c = [d.conditional(*x) for x in ((tops[0], sentence), (tops[1], sentence), (tops[0], other[1]))]
            coverage, finer = s.mean((1, 2, 3)), len(stages) - 1 - i
            conditional = (real(u[0]) + real(c[0])) / 2 + (fake(u[1]) + fake(c[1]) + fake(c[2], differs)) / 3
            word_level = (real(word_match(regions, *text)) + fake(word_match(regions, *other), differs)) / 2
            loss = weight.conditional * conditional + weight.word_level * word_level
            loss += weight.structure * (fake(u[2], coverage >= 0.01) + fake(u[3], coverage <= 0.99))
            loss += weight.patch * (sum(map(real, u[4 : 4 + finer])) + sum(map(fake, u[4 + finer :])))
            loss.backward()
            discriminator_loss += loss.detach()
        self.discriminator_optimizer.step()

        self.discriminators.requires_grad_(False)
        self.generator.zero_grad()
        loss = weight.kl * kl
        for i, d in stages:
            with self.autocast:
                regions, tops = d.encode([fakes[i], *patches(fakes, i)])
                u, conditioned = [d.unconditional(top) for top in tops], d.conditional(tops[0], sentence)
                perceptual = F.mse_loss(self.vgg(fakes[i]), self.vgg(photos[i]))
            loss = loss + weight.conditional * (real(u[0]) + real(conditioned)) + weight.patch * sum(map(real, u[1:]))
            loss += weight.word_level * real(word_match(regions, *text)) + weight.perceptual * perceptual / len(stages)
        with self.autocast:
            regions, overall = self.image_encoder(fakes[-1])
        for group in torch.arange(len(pixels)).chunk(groups := -(-len(pixels) // self.config.train.damsm_group)):
            rows = slice(int(group[0]), int(group[-1]) + 1)
            matched = damsm(
                regions[rows], overall[rows], [x[rows] for x in text], related[rows, rows], self.config.damsm
            )
            loss += weight.damsm * matched / groups
        loss.backward()
        self.generator_optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(
                list(self.ema.parameters()), list(self.generator.parameters()), 1 - self.config.train.ema_decay
            )
        return {"discriminator/total": discriminator_loss, "generator/total": loss.detach()}
