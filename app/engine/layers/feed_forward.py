"""Feed-forward networks: a dense one, or a mixture of routed experts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from app.engine.kernels.buffers import Choice, Expert, ExpertTable, Router
from app.engine.layers import norm_tensor
from app.engine.model import Run
from app.engine.state import Step
from app.engine.tensors import Role, Source, TensorSpec, Weights, bias_name

PROJECTIONS = {"gate": Role.GATE, "up": Role.UP, "down": Role.DOWN}


def norm_name(layer: int) -> str:
    return f"model.layers.{layer}.post_attention_layernorm.weight"


def network_tensors(prefix: str, width: int, inner: int) -> Iterator[TensorSpec]:
    for part, role in PROJECTIONS.items():
        shape = (width, inner) if part == "down" else (inner, width)
        yield TensorSpec.whole(f"{prefix}.{part}_proj.weight", role, *shape)


def _load_network(weights: Weights, prefix: str, width: int) -> ExpertTable:
    gate, up, down = (weights.matrix(f"{prefix}.{part}_proj.weight") for part in PROJECTIONS)
    return ExpertTable(1, width, {0: Expert(gate, up, down)})


@dataclass(frozen=True)
class FeedForward:
    layer: int
    width: int
    epsilon: float
    inner: int

    def tensors(self) -> Iterator[TensorSpec]:
        yield norm_tensor(norm_name(self.layer), self.width)
        yield from network_tensors(f"model.layers.{self.layer}.mlp", self.width, self.inner)

    def load(self, weights: Weights) -> Run:
        norm = weights.floats(norm_name(self.layer))
        network = _load_network(weights, f"model.layers.{self.layer}.mlp", self.width)

        def run(step: Step) -> None:
            kernels, work, rows = step.kernels, step.work, step.rows
            kernels.normalize(work.stream, rows, norm, self.epsilon, work.normed)
            kernels.run_experts(network, work.dense, rows)
            kernels.add_totals(work.dense, rows, 1, work.stream)

        return run


@dataclass(frozen=True)
class Mixture:
    """Routed experts run wherever the step says. A shared expert runs with the layer."""

    layer: int
    width: int
    epsilon: float
    inner: int
    experts: int
    slot: int  # its place among the layers that have routed experts
    choice: Choice = Choice()  # noqa: RUF009 (it is frozen)
    blocks: tuple[str, ...] = ("mlp",)  # spellings, as are the next two
    routers: tuple[str, ...] = ("gate",)
    apart: tuple[str, str, str] = ("gate_proj", "up_proj", "down_proj")
    fused: tuple[tuple[str, str], ...] = (("experts.gate_up_proj", "experts.down_proj"),)
    router_bias: bool = False
    shared: str = ""  # the name of its shared expert
    shared_inner: int = 0
    shared_gate: bool = False
    norms_from_zero: bool = False
    factor: float = 1.0  # of what is added to the stream
    expert_tensors: Callable[["Mixture", int], Iterator[TensorSpec]] | None = None  # for another storage

    @property
    def prefix(self) -> str:
        return f"model.layers.{self.layer}.{self.blocks[0]}"

    def _prefixes(self) -> list[str]:
        return [f"model.layers.{self.layer}.{block}" for block in self.blocks]

    def tensors(self) -> Iterator[TensorSpec]:
        prefix, width, router = self.prefix, self.width, f"{self.prefix}.{self.routers[0]}"
        yield norm_tensor(norm_name(self.layer), width, self.norms_from_zero)
        spellings = [f"{block}.{name}.weight" for block in self._prefixes() for name in self.routers]
        yield TensorSpec.whole(spellings[0], Role.EXACT, self.experts, width, also=spellings[1:])
        if self.router_bias:
            yield TensorSpec.whole(f"{router}.bias", Role.EXACT, self.experts)
        if self.choice.sigmoid:
            yield TensorSpec.whole(f"{router}.e_score_correction_bias", Role.EXACT, self.experts)
        if self.shared_inner:
            yield from network_tensors(f"{prefix}.{self.shared}", width, self.shared_inner)
        if self.shared_gate:
            yield TensorSpec.whole(f"{prefix}.{self.shared}_gate.weight", Role.EXACT, 1, width)
        for expert in range(self.experts):
            yield from (self.expert_tensors or Mixture._usual_tensors)(self, expert)

    def _usual_tensors(self, expert: int) -> Iterator[TensorSpec]:
        """Experts are stored apart, or fused: each with its gate rows before its up rows."""
        count, width, inner, prefixes = self.experts, self.width, self.inner, self._prefixes()
        for place, (part, role) in enumerate(PROJECTIONS.items()):
            is_down = part == "down"
            shape = (width, inner) if is_down else (inner, width)
            stack = (count, width, inner) if is_down else (count, 2 * inner, width)
            first = expert * width if is_down else (2 * expert + place) * inner
            sources = (
                *(Source(f"{p}.{names[is_down]}", stack, first) for p in prefixes for names in self.fused),
                *(Source(f"{p}.experts.{expert}.{self.apart[place]}.weight", shape) for p in prefixes),
            )
            name = f"{prefixes[0]}.experts.{expert}.{part}"
            yield TensorSpec(name, *shape, role, sources, self.slot * count + expert)

    def load(self, weights: Weights) -> Run:
        norm, name = weights.floats(norm_name(self.layer)), f"{self.prefix}.{self.routers[0]}"
        biases = weights.any(bias_name(name)), weights.any(f"{name}.e_score_correction_bias")
        router = Router(weights.floats(f"{name}.weight"), self.choice, *biases)
        shared = (
            _load_network(weights, f"{self.prefix}.{self.shared}", self.width) if self.shared_inner else None
        )
        gate = weights.any(f"{self.prefix}.{self.shared}_gate.weight")
        shared_router = gate and Router(gate, Choice(sigmoid=True, normalized=False))

        def run(step: Step) -> None:
            kernels, work, rows = step.kernels, step.work, step.rows
            kernels.normalize(work.stream, rows, norm, self.epsilon, work.normed)
            kernels.route(router, work.batch, rows)
            step.experts.run(self.slot, work.batch, rows)
            kernels.add_totals(work.batch, rows, self.factor, work.stream)
            if shared_router:
                kernels.route(shared_router, work.dense, rows)
            if shared:
                kernels.run_experts(shared, work.dense, rows)
                kernels.add_totals(work.dense, rows, self.factor, work.stream)

        return run
