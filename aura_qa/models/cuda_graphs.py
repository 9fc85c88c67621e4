"""A decoder's forward and backward passes, recorded once for each padded size and then replayed.

An adapter's step is thousands of small kernels, which take longer to launch than to run. To
autograd a replay is one node, so accumulation, mixed precision and DDP work as ever.
"""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from aura_qa.core.errors import InputError
from aura_qa.models.fixed_shape import current_layout, fixed_inputs
from aura_qa.models.loading import Model
from aura_qa.models.sites import recording
from aura_qa.models.swapping import swapped_forwards

Replay = Callable[[], None]


class GraphedDecoder:
    """`setting` gives the context in which the decoder takes `fixed_inputs`."""

    def __init__(
        self,
        model: Model,
        sites: Sequence[nn.Module],
        setting: Callable[[], AbstractContextManager[Any]],
    ) -> None:
        self.decoder, self.sites, self.setting = model.get_decoder(), sites, setting
        self._own_forward = self.decoder.forward
        self._weights = dict(self.decoder.named_parameters())
        self._graphs: dict[bool, _Graphs] = {}

    @contextmanager
    def replaying(self) -> Iterator[list[Tensor]]:
        """Within the block the decoder is replayed. The list gets its sites' states, stacked.

        They hold until the next replay or the backward pass.
        """
        found: list[Tensor] = []

        def forward(*_: Any, **__: Any) -> Any:
            layout = current_layout()
            graphs = self._fitting(layout)
            trained = [self._weights[name] for name in graphs.trained]
            last, states = _Replayed.apply(graphs, layout, *trained)
            found.append(states)
            return self._output_type(last_hidden_state=last)

        with swapped_forwards({self.decoder: forward}):
            yield found

    def release(self) -> None:
        """Give the graphs' memory back."""
        self._graphs.clear()

    def waits_for_the_gpu(self, layout: Tensor) -> bool:
        """Whether Python reads a value during a pass, as routers and dynamic RoPE do."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.cuda.set_sync_debug_mode("error")
            try:
                with torch.compiler.set_stance("force_eager"):
                    self.run(layout, [])
            except RuntimeError:
                return True
            finally:
                torch.cuda.set_sync_debug_mode(before)
        return False

    def run(self, layout: Tensor, trained: list[str]) -> tuple[list[Tensor], list[Tensor]]:
        """The last states and each site's, and the leaves that stand for the `trained` weights.

        The weights' own autograd nodes belong to another stream, which a graph may not touch.
        """
        leaves: dict[str, Tensor] = {
            name: nn.Parameter(self._weights[name].detach()) for name in trained
        }
        with (
            swapped_forwards({self.decoder: self._own_forward}),
            self.setting(),
            fixed_inputs(layout) as inputs,
            recording(self.sites) as states,
        ):
            output = torch.func.functional_call(self.decoder, leaves, (), inputs)
        self._output_type = type(output)
        return [output.last_hidden_state[0], *states], [*leaves.values()]

    def _fitting(self, layout: Tensor) -> _Graphs:
        """Training and evaluation each keep their graphs, until a longer batch or a change."""
        learns = torch.is_grad_enabled()
        state = (
            self.decoder.training,
            torch.is_autocast_enabled(layout.device.type),
            [(weight.data_ptr(), weight.requires_grad) for weight in self._weights.values()],
        )
        graphs = self._graphs.pop(learns, None)
        if graphs is None or graphs.state != state or graphs.longest < layout.shape[1]:
            del graphs  # before the next ones take memory
            trained = [name for name, x in self._weights.items() if learns and x.requires_grad]
            graphs = _Graphs(partial(self.run, trained=trained), layout, trained, state)
        self._graphs[learns] = graphs
        graphs.record(layout.shape[1])
        return graphs


class _Graphs:
    """Graphs up to one size. They share their memory, since one size runs at a time."""

    def __init__(
        self,
        run: Callable[[Tensor], tuple[list[Tensor], list[Tensor]]],
        layout: Tensor,
        trained: list[str],
        state: Any,
    ) -> None:
        self._run, self.trained, self.state = run, trained, state
        self.layout, self.longest = layout.clone(), layout.shape[1]
        self.replays: dict[int, list[Replay]] = {}
        self.forwards = 0
        self._recorder = Recorder(layout.device)
        with self._recorder.warming_up(), _without_saved_values():
            (last, *states), leaves = run(self.layout)
        # They carry states out, and later those states' gradients in.
        self.last = torch.zeros_like(last)
        self.states = states[0].new_zeros(len(states), *states[0].shape)
        self.shapes = [leaf.shape for leaf in leaves]
        self.gradients = last.new_empty(sum(map(Tensor.numel, leaves)), dtype=torch.float32)

    def record(self, size: int) -> None:
        if size in self.replays:
            return
        with self._recorder.warming_up(), _without_saved_values():
            self._backward(size, *self._run(self.layout[:, :size]))
        outputs: list[Tensor] = []
        leaves: list[Tensor] = []

        def forward() -> None:
            outputs[:], leaves[:] = self._run(self.layout[:, :size])
            for slot, output in zip(self._slots(size), outputs, strict=True):
                slot.copy_(output.detach())

        def backward() -> None:
            self._backward(size, outputs, leaves)

        self.replays[size] = self._recorder.record([forward, backward][: 1 + bool(self.trained)])

    def _slots(self, size: int) -> list[Tensor]:
        return [self.last[:size], *self.states[:, :size]]

    def _backward(self, size: int, outputs: list[Tensor], leaves: list[Tensor]) -> None:
        if not leaves:
            return
        pairs = zip(outputs, self._slots(size), strict=True)
        ends, seeds = zip(*[pair for pair in pairs if pair[0].requires_grad], strict=True)
        with torch.autocast(self.layout.device.type, enabled=False):
            found = torch.autograd.grad(ends, leaves, seeds, materialize_grads=True)
            torch.cat([gradient.flatten() for gradient in found], out=self.gradients)


def _without_saved_values() -> AbstractContextManager[None]:
    """A backward pass gets fresh memory of the right shapes, so a warm-up holds no activations."""

    def stand_in(x: Tensor) -> Callable[[], Tensor]:
        if not x.is_floating_point():
            return x.detach
        return partial(torch.empty_strided, x.shape, x.stride(), dtype=x.dtype, device=x.device)

    return torch.autograd.graph.saved_tensors_hooks(stand_in, operator.call)


class Recorder:
    """Records functions of fixed tensors into one pool of a GPU's memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        # Its own, since dropping a graph frees its stream's cuBLAS workspace.
        self._stream = torch.cuda.Stream(device)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """For a size's first pass, in which libraries set up what cannot be recorded."""
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        with (
            torch.cuda.stream(self._stream),
            torch.random.fork_rng([self._device]),  # or dropout would depend on what is recorded
            self._without_cached_casts(),
        ):
            yield
        torch.cuda.synchronize()

    def record(self, functions: Sequence[Callable[[], None]]) -> list[Replay]:
        graphs = [torch.cuda.CUDAGraph() for _ in functions]
        for graph, function in zip(graphs, functions, strict=True):
            with (
                # Other threads, such as NCCL's, may use the GPU meanwhile.
                torch.cuda.graph(
                    graph, self._pool, self._stream, capture_error_mode="thread_local"
                ),
                self._without_cached_casts(),
            ):
                function()
        return [graph.replay for graph in graphs]

    def _without_cached_casts(self) -> torch.autocast:
        """A graph would go on reading a cast that was made before it."""
        return torch.autocast(
            "cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False
        )


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphs: _Graphs, layout: Tensor, *_weights: Tensor) -> Any:
        size = layout.shape[1]
        graphs.layout[:, :size] = layout
        graphs.replays[size][0]()
        graphs.forwards += 1
        ctx.graphs, ctx.size, ctx.turn = graphs, size, graphs.forwards
        return graphs.last[None, :size].clone(), graphs.states[:, :size].detach()

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        graphs, size = ctx.graphs, ctx.size
        if ctx.turn != graphs.forwards:
            raise InputError(
                "With CUDA graphs each forward pass needs its one backward pass before the next; "
                "set cuda_graphs=False."
            )
        graphs.forwards += 1
        graphs.last[:size], graphs.states[:, :size] = incoming[0][0], incoming[1]
        graphs.replays[size][1]()
        # A copy, since autograd may keep what it is given as the weight's gradient.
        parts = graphs.gradients.clone().split([shape.numel() for shape in graphs.shapes])
        return None, None, *map(Tensor.view, parts, graphs.shapes, strict=True)
