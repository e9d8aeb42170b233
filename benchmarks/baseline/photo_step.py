"""The photo recipe's losses and step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.baseline import photo_networks as networks
from benchmarks.baseline import weights
from benchmarks.baseline.step import matching
from benchmarks.workload import Workload
from ttig.config import Config


class Muon:
    """PyTorch's own takes only matrices, and always multiplies in bfloat16. Adam trains all but the wide kernels."""

    def __init__(self, module: nn.Module, rate: float, adam: Config, fused: bool) -> None:
        def is_wide_kernel(x: Tensor) -> bool:
            return x.ndim == 4 and x.shape[2] > 1 and min(x.shape[:2]) >= 16

        self.kernels, self.rate = list(filter(is_wide_kernel, module.parameters())), rate
        self.moments = [torch.zeros_like(kernel) for kernel in self.kernels]
        others = [x for x in module.parameters() if not is_wide_kernel(x)]
        self.adam = torch.optim.Adam(others, rate, (adam.beta1, adam.beta2), fused=fused or None)

    @torch.no_grad()
    def step(self) -> None:
        self.adam.step()
        for kernel, moment in zip(self.kernels, self.moments, strict=True):
            x = moment.lerp_(kernel.grad, 0.5).flatten(1)
            x = x / (x.norm() + 1e-8)
            square, identity = x @ x.T, torch.eye(len(x), device=x.device)
            factors: list[Tensor] = []
            for _ in range(4):
                square = factors[-1] @ square @ factors[-1] if factors else square
                factors.append(torch.addmm(3.4445 * identity - 4.775 * square, square, square, alpha=2.0315))
            x = torch.linalg.multi_dot([*factors, x])
            kernel.sub_(x.view(kernel.shape), alpha=self.rate * 0.4 * max(x.shape) ** 0.5)


def chamfer(real: Tensor, fake: Tensor) -> Tensor:
    first, second = (F.normalize(x.flatten(2).mT.float(), dim=-1) for x in (real, fake))
    distances = 1 - first @ second.mT
    return distances.amin(1).mean() + distances.amin(2).mean()


class PhotoBaseline(nn.Module):
    """It is called as `Baseline` is."""

    def __init__(self, config: Config, work: Workload, device: str, tuned: bool, bfloat16: bool = False) -> None:
        super().__init__()
        self.config, self.device = config, device
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.autocast = torch.autocast(device, torch.bfloat16, enabled=bfloat16)
        encoder, train = config.image_encoder, config.train
        self.text_encoder = networks.TextEncoder(work.frozen.text_encoder).requires_grad_(False)
        self.image_encoder = networks.ImageEncoder(work.frozen.image_encoder, encoder.input_size).requires_grad_(False)
        self.generator, self.ema = (
            weights.load(networks.Generator(config, tuned), work.generator, work.batch_stats) for _ in range(2)
        )
        self.ema.eval().requires_grad_(False)
        sizes = config.discriminator.feature_head_width, config.text.width + encoder.variation_width
        heads = {f"head{i + 1}": networks.Head(64 << i, encoder.input_size // (4 << i), *sizes) for i in range(3)}
        self.heads = weights.load(nn.ModuleDict(heads), work.discriminators["feature_heads"])
        self.to(device, memory_format=self.layout)
        self.generator_optimizer = Muon(self.generator, train.generator_learning_rate, config.adam, tuned)
        self.heads_optimizer = Muon(self.heads, train.discriminator_learning_rate, config.adam, tuned)

    def compile_networks(self) -> None:
        for module in (self.generator, self.ema, self.image_encoder, *self.heads.values()):
            module.compile(dynamic=False)

    def noise(self, count: int) -> list[Tensor]:
        shapes = [(self.config.generator.noise_width,), *((1, size, size) for size in self.generator.sizes)]
        return [torch.randn(count, *shape, device=self.device) for shape in shapes]

    def corners(self, count: int) -> dict[tuple[int, int], Tensor]:
        return {}

    @torch.no_grad()
    def sample(self, segmentation: Tensor, word_ids: Tensor, noise: Sequence[Tensor]) -> Tensor:
        (words, sentence, padding), (z, *grains) = self.text_encoder(word_ids), noise
        objects, emphasis = (segmentation[:, None] > 0).float(), self.config.sample.emphasis
        with self.autocast:
            images = self.ema(objects, words, sentence * emphasis, padding, z / emphasis, *grains)
        return ((images + 1) * 127.5).round().byte().movedim(1, -1)

    def step(self, batch: Sequence[Tensor], noise: Sequence[Tensor], _: object) -> dict[str, Tensor]:
        pixels, segmentation, word_ids, image_id = batch
        photos = (pixels.movedim(-1, 1) / 127.5 - 1).contiguous(memory_format=self.layout)
        objects, weight, (z, *grains) = (segmentation[:, None] > 0).float(), self.config.loss, noise
        words, sentence, padding = self.text_encoder(word_ids)
        with self.autocast:
            with torch.no_grad():
                real_maps, _, variation = self.image_encoder(photos, objects, sentence)
            variation, width = variation.clamp(-3, 3), variation.shape[1]
            z = torch.cat([0.9**0.5 * variation + 0.1**0.5 * z[:, :width], z[:, width:]], 1)
            fakes = self.generator(objects, words, sentence, padding, z, *grains)
            fake_maps, overall, fake_variation = self.image_encoder(fakes, objects, sentence)
        condition, heads = torch.cat([sentence, z[:, :width]], 1), self.heads.values()

        self.heads.requires_grad_(True).zero_grad()
        heads_loss = torch.zeros((), device=self.device)
        for head, real, fake in zip(heads, real_maps, fake_maps, strict=True):
            with self.autocast:
                logits = head(torch.cat([real, fake.detach()]), objects.repeat(2, 1, 1, 1), condition.repeat(2, 1))
            of_real, of_fake = logits.chunk(2)
            heads_loss = heads_loss + weight.feature_heads * ((1 - of_real).relu() + (1 + of_fake).relu()).mean()
        heads_loss.backward()
        self.heads_optimizer.step()

        self.heads.requires_grad_(False)
        self.generator.zero_grad()
        with self.autocast:
            fooling = -sum(head(fake, objects, condition).mean() for head, fake in zip(heads, fake_maps, strict=True))
        related = (image_id[:, None] == image_id) | (word_ids[:, None] == word_ids).all(-1)
        colours = ((fakes - photos) * objects).sum((2, 3)) / objects.sum((2, 3)).clamp(1)
        loss = weight.feature_heads * fooling + weight.variation * F.mse_loss(fake_variation, variation)
        loss += (
            weight.chamfer * sum(map(chamfer, real_maps[1:], fake_maps[1:])) + weight.colour * colours.square().mean()
        )
        cosines = F.normalize(overall) @ F.normalize(sentence).T
        loss += weight.damsm * matching(self.config.damsm.gamma3 * cosines, related)
        loss.backward()
        self.generator_optimizer.step()
        with torch.no_grad():
            pairs = list(self.ema.parameters()), list(self.generator.parameters())
            torch._foreach_lerp_(*pairs, 1 - self.config.train.ema_decay)
        return {"discriminator/total": heads_loss.detach(), "generator/total": loss.detach()}
