"""The training loop of every network."""

import copy
import os
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.data import DataLoader

from railpath.errors import RailpathError
from railpath.inference.backends import count_cores
from railpath.training.checkpoint import TrainingState
from railpath.training.dataset import TrainingDataset
from railpath.training.muon import Muon
from railpath.training.origin import Origin
from railpath.training.tasks.base import Task
from railpath.training.training_config import TrainingConfig

CHECKPOINT_INTERVAL_S = 30
MAX_WORKER_COUNT = 16
# A deep network at several window sizes needs more compiled kernels than oneDNN caches by default.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16384")


class Trainer:
    """Trains `network`, and resumes from `checkpoint_file` if that exists.

    With a `teacher`, each loss term is interpolated by `config.teacher_weight` between labels and teacher.
    """

    def __init__(
        self,
        task: Task,
        network: nn.Module,
        config: TrainingConfig,
        checkpoint_file: Path,
        origin: Origin,
        teacher: nn.Module | None = None,
    ) -> None:
        self.task = task
        self.config = config
        self.checkpoint_file = checkpoint_file
        precision = "bf16" if _has_native_bfloat16() else "no"
        # Accelerate connects several CPU processes only if `cpu` is True.
        self.accelerator = Accelerator(mixed_precision=precision, cpu=not torch.cuda.is_available())
        network = self._move_to_device(network)
        self.teacher = self._move_to_device(teacher).eval() if teacher else None
        average = copy.deepcopy(network).eval()
        self.state = TrainingState(task.metadata, origin, network, average, _create_optimizers(network, config))
        if checkpoint_file.exists():
            self.state.load_checkpoint(checkpoint_file)

    def run_steps(self, dataset: TrainingDataset) -> Iterator[dict[str, float]]:
        """Runs the remaining steps, and yields the loss terms of each."""
        state = self.state
        accelerator = self.accelerator
        network = accelerator.prepare_model(state.network).train()
        last_save_time = time.monotonic()
        for batch in self._create_loader(dataset):
            images, *targets = (tensor.to(accelerator.device) for tensor in batch)
            losses = self._compute_losses(network, images, targets)
            accelerator.backward(torch.stack(list(losses.values())).sum())
            if not nn.utils.clip_grad_norm_(network.parameters(), self.config.max_gradient_norm).isfinite():
                raise RailpathError(f"training diverged at step {state.step}; try a lower --learning-rate")
            self._update_weights()
            state.step += 1
            self._update_average()
            is_save_due = time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_S or state.step == self.config.steps
            if is_save_due and accelerator.is_main_process:
                state.save_checkpoint(self.checkpoint_file)
                last_save_time = time.monotonic()
            yield {name: loss.item() for name, loss in losses.items()}

    def _move_to_device(self, network: nn.Module) -> nn.Module:
        return network.to(self.accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _compute_losses(self, network: nn.Module, images: Tensor, targets: list[Tensor]) -> dict[str, Tensor]:
        progress = self.state.step / self.config.steps
        outputs = network(images)
        losses = self.task.compute_losses(outputs, targets, progress)
        if self.teacher:
            teacher_targets = self.task.predict_targets(self.teacher, images)
            for name, loss in self.task.compute_losses(outputs, teacher_targets, progress).items():
                losses[name] = losses[name].lerp(loss, self.config.teacher_weight)
        return losses

    def _update_weights(self) -> None:
        learning_rate = self.config.compute_learning_rate(self.state.step)
        for optimizer in self.state.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get("lr_multiplier", 1)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def _update_average(self) -> None:
        """The papers export the last weights, so with their optimizer, SGD, the average is a copy."""
        weight = 1 if self.config.optimizer == "sgd" else max(1 / 300, 20 / (self.state.step + 19))
        for mean, value in zip(self.state.average.state_dict().values(), self.state.network.state_dict().values()):
            if mean.is_floating_point():
                mean.lerp_(value, weight)

    def _create_loader(self, dataset: TrainingDataset) -> DataLoader:
        config = self.config
        process_count = self.accelerator.num_processes
        sizes = (config.whole_frame_size,) if config.whole_frame_size else self.task.window_sizes

        def list_sample_keys(step: int) -> list[tuple[int, tuple[int, int]]]:
            first_index = (step * process_count + self.accelerator.process_index) * config.batch_size
            return [(first_index + offset, sizes[step % len(sizes)]) for offset in range(config.batch_size)]

        worker_count = config.worker_count
        if worker_count is None:
            # On a CPU, the network needs most of the cores.
            divisor = 8 if self.accelerator.device.type == "cpu" else process_count
            worker_count = min(count_cores() // divisor, MAX_WORKER_COUNT)
        batch_keys = (list_sample_keys(step) for step in range(self.state.step, config.steps))
        return DataLoader(dataset, batch_sampler=batch_keys, num_workers=worker_count)


def _has_native_bfloat16() -> bool:
    """Emulated bfloat16 is slower than float32."""
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _create_optimizers(network: nn.Module, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    if config.optimizer == "sgd":
        return [torch.optim.SGD(network.parameters(), 0.0, momentum=0.9, weight_decay=config.weight_decay)]
    hidden_kernels: list[nn.Parameter] = []
    other_parameters: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        # Muon suits hidden layers, but not the input and output layers.
        is_hidden_kernel = parameter.ndim == 4 and parameter.shape[1] > 3 and "head" not in name
        (hidden_kernels if is_hidden_kernel else other_parameters).append(parameter)
    muon_dtype = torch.bfloat16 if _has_native_bfloat16() else torch.float32
    muons = [Muon(hidden_kernels, 0.0, config.weight_decay, muon_dtype)] if hidden_kernels else []
    groups = [
        {"params": list(parameters), "lr_multiplier": multiplier}
        for multiplier, parameters in groupby(other_parameters, _compute_lr_multiplier)
    ]
    return [*muons, torch.optim.AdamW(groups, 0.0, (0.9, 0.99), weight_decay=0.01, fused=True)]


def _compute_lr_multiplier(parameter: nn.Parameter) -> float:
    """AdamW's step size is the same for every weight, so one full step would saturate the sigmoid of a wide head."""
    return min(1, 300 / parameter[0].numel(), 10_000 / parameter.numel())
