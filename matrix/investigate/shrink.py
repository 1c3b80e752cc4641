"""Finds the fewest nodes that fail as the whole model does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from matrix.dispatch.judging import Outcome
from matrix.dispatch.plan import Task
from matrix.errors import UsageError
from matrix.investigate.pieces import Pieces, on_piece
from matrix.investigate.sameness import Fault, clears
from matrix.investigate.search import minimize, narrow
from matrix.model.cut import Cutter
from matrix.model.cut_graph import Unit
from matrix.report.wording import plural
from matrix.results.records import Cell

_TRIED_ALONE = 3  # of the nodes that an error names


@dataclass(frozen=True)
class Piece:
    task: Task
    outcome: Outcome
    confirmed: bool

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.task.model.facts.nodes)


class Shrinker:
    def __init__(self, pieces: Pieces, whole: Outcome, control: str | None = None) -> None:
        self._pieces, self._bench, self._graph, self._control = pieces, pieces.bench, pieces.graph, control
        self._fault = Fault(whole.cell, self._graph.nodes)
        self._whole = self.best = Piece(self._bench.task, whole, True)  # `best` outlasts a search that is cut short
        self._tried: dict[frozenset[str], Piece | None] = {}
        self._fresh = False
        self.cells: list[Cell] = []  # of every cut

    def shrink(self, suspects: Iterable[str], *, fix_shapes: bool = False) -> Piece:
        """What it gives has failed in a fresh runner."""
        suspects = [name for name in suspects if name in self._graph.steps]
        self._search(suspects, fix_shapes)
        if not self.best.confirmed:
            if confirmed := self._judge(self.best.task, "again, in a fresh runner", fresh=True):
                self.best = confirmed
            else:  # an earlier build had spoiled the runner, or the fault comes and goes
                self.best, self._tried, self._fresh = self._whole, {}, True
                self._search(suspects, fix_shapes)
        return self.best

    def _search(self, suspects: list[str], fix_shapes: bool) -> None:
        units = self._graph.units()
        guesses = ([unit for unit in units if not guess.isdisjoint(unit)] for guess in self._guesses(suspects))
        guessed = next((guess for guess in guesses if self._fails(guess)), None)
        kept = minimize(guessed or narrow(units, self._fails), self._fails)
        if fix_shapes and self.best.task.model.plan.shapes:
            cutter = Cutter(self._graph, self._pieces.values[:1], static=True)
            self._tried = {}
            if self._fails(kept, cutter):  # the nodes that compute shapes may now go too
                minimize(kept, lambda fewer: self._fails(fewer, cutter))

    def _guesses(self, suspects: list[str]) -> Iterator[set[str]]:
        graph = self._graph
        if 0 < len(suspects) <= _TRIED_ALONE:
            yield from (graph.with_quantizers([name]) for name in suspects)
        if suspects:
            yield graph.with_quantizers(suspects)
            yield graph.with_quantizers(graph.neighbourhood(suspects))
        # Most faults come with an operator, wherever it stands, and a few nodes build much faster than half a model.
        specimens = graph.specimens()
        for some in (specimens[:1], specimens):
            if 0 < len(some) <= len(graph.steps) // 2:
                yield graph.with_quantizers(some)

    def _fails(self, units: list[Unit], cutter: Cutter | None = None) -> bool:
        nodes = (cutter or self._pieces.cutter).complete(name for unit in units for name in unit)
        if nodes not in self._tried:
            try:
                task = self._pieces.task(nodes, cutter=cutter) if nodes else None
            except UsageError:
                task = None
            self._tried[nodes] = self._judge(task, plural(len(nodes), "node"), fresh=self._fresh) if task else None
        if (piece := self._tried[nodes]) and len(nodes) <= len(self.best.nodes):
            self.best = piece
        return bool(piece)

    def _judge(self, task: Task, what: str, *, fresh: bool) -> Piece | None:
        confirmed = fresh or (self._bench.has_new_runner(task.target) and not self._control)
        outcome = self._bench.run(task, what, fresh=fresh)
        self.cells.append(outcome.cell)
        if not self._fault.shows_in(outcome.cell):
            return None
        if self._control:
            there = on_piece(self._bench.moved(self._control), task.model)
            if not clears(self._bench.run(there, f"{what}, on the control", fresh=fresh).cell, self._fault.cell):
                return None
        return Piece(task, outcome, confirmed and not outcome.cell.cached)
