"""How the trainer runs its model on a batch: as it is, through compiled blocks, or as graphs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from accelerate.utils import DynamoBackend
from peft import PeftModel, PeftType
from torch import Tensor, nn

from aura_qa.core.errors import InputError
from aura_qa.models import fixed_shape
from aura_qa.models.cuda_graphs import GraphedDecoder
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import Model, evaluating
from aura_qa.models.norms import fused_norms
from aura_qa.models.packing import packed_execution
from aura_qa.models.prefix_tree import PrefixTree
from aura_qa.models.sites import blocks, recording, site_modules
from aura_qa.models.swapping import swapped_forwards
from aura_qa.models.tree_attention import supports_trees
from aura_qa.trainers.batches import PairBatch
from aura_qa.trainers.config import EmotionRegularizedConfig
from aura_qa.trainers.questions import Question
from aura_qa.trainers.subspace import EmotionSubspace


class Execution:
    def __init__(
        self, model: Model, subspace: EmotionSubspace, args: EmotionRegularizedConfig
    ) -> None:
        self._model, self._args = model, args
        self._sites = site_modules(model, subspace.site, subspace.layers)
        self._is_running = False
        self.as_tree = supports_trees(model)
        if args.compile_blocks and (subspace.site != "block" or not self.as_tree):
            raise InputError(
                "compile_blocks needs the block site, and a model whose tokens mix in attention "
                "alone; leave it unset."
            )
        compiled = _compiled(blocks(model), args.compile_blocks) if args.compile_blocks else {}
        self._fixed = partial(_fixed_setting, model, compiled)
        self.graphs: GraphedDecoder | None = None

    @property
    def is_fixed(self) -> bool:
        """Whether batches should have a fixed layout."""
        return bool(self._args.compile_blocks or self.graphs)

    @contextmanager
    def graphing(self, questions: Sequence[Question], accelerator: Accelerator) -> Iterator[None]:
        """Within the block, steps are replayed as CUDA graphs if the model allows."""
        model, args = self._model, self._args
        # Graphs keep their memory, so a batch that is too long for them might find none left.
        pairs = (sum(sorted(map(len, one.variants.values()))[-2:]) for one in questions)
        fits = max(args.max_batch_tokens, *pairs) <= fixed_shape.LONGEST
        if args.cuda_graphs and self.as_tree and fits and _suits_graphs(model, args, accelerator):
            graphs = GraphedDecoder(model, self._sites, self._fixed)
            trial = fixed_shape.fixed_layout(PrefixTree([[3, 4, 5]])).to(args.device)
            with evaluating(model):
                self.graphs = None if graphs.waits_for_the_gpu(trial) else graphs
        try:
            yield
        finally:
            if self.graphs:
                self.graphs.release()
            self.graphs = None

    @contextmanager
    def running(self, batch: PairBatch) -> Iterator[None]:
        """Only around a step, so that callbacks get an ordinary model."""
        setting: AbstractContextManager[None]
        if self._is_running or (self.graphs and batch.pack.layout is not None):
            setting = nullcontext()
        else:
            setting = packed_execution(self._model) if batch.pack.layout is None else self._fixed()
        was_running, self._is_running = self._is_running, True
        try:
            with setting:
                yield
        finally:
            self._is_running = was_running

    def read(self, wrapped: Model, batch: PairBatch) -> tuple[Tensor, Sequence[Tensor] | Tensor]:
        """The logits that should give the replies, and each site's states.

        Only the model's own forward is called, so DDP and FSDP wrappers work.
        """
        pack, device = batch.pack, self._args.device
        with self.running(batch):
            if self.graphs and pack.layout is not None:
                with self.graphs.replaying() as stacked:
                    return pack.logits(wrapped, batch.predictors, device), stacked[0]
            with recording(self._sites if batch.related else ()) as states:
                logits = pack.logits(wrapped, batch.predictors, device)
        return logits, states


@contextmanager
def _fixed_setting(model: Model, compiled: dict[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    with (
        fixed_shape.fixed_attention(model),
        swapped_forwards(compiled),
        fast_linear(model, on_gpu=True),
        fused_norms(model),
    ):
        yield


def _compiled(stack: nn.ModuleList, mode: str) -> dict[nn.Module, Callable[..., Any]]:
    """Hooks on a block stay outside what is compiled. Hooks inside one would not be called."""
    # Never the compiler's own CUDA graphs, which cannot run inside ours.
    mode = "max-autotune-no-cudagraphs" if mode.startswith("max-autotune") else "default"

    def call(forward: Callable[..., Any], states: Tensor, *rest: Any, **options: Any) -> Any:
        if torch.is_grad_enabled() and not states.requires_grad:
            states = states.detach().requires_grad_()  # or the first block would compile apart
        return forward(states, *rest, **options)

    return {
        block: partial(call, torch.compile(block.forward, mode=mode, dynamic=True))
        for block in stack
    }


def _suits_graphs(model: Model, args: EmotionRegularizedConfig, accelerator: Accelerator) -> bool:
    """LoRA on a whole text model on one GPU, with no Python in a pass that a replay would skip."""
    if args.device.type != "cuda" or not isinstance(model, PeftModel):
        return False
    adapter, decoder = model.active_peft_config, model.get_decoder()
    return (
        adapter.peft_type == PeftType.LORA
        and not adapter.alora_invocation_tokens
        and model.config is model.config.get_text_config()
        and accelerator.distributed_type in (DistributedType.NO, DistributedType.MULTI_GPU)
        and accelerator.state.dynamo_plugin.backend == DynamoBackend.NO
        and not (args.gradient_checkpointing or args.neftune_noise_alpha or args.use_liger_kernel)
        and all(type(x) is nn.Parameter and x.is_cuda for x in decoder.parameters())
        and not any(map(_is_altered, decoder.modules()))
    )


def _is_altered(module: nn.Module) -> bool:
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    return any(hooks) or any(map(vars(module).get, ("forward", "gradient_checkpointing")))
