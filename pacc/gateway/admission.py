"""Decides what becomes of a plan that a session is sent. The first line that fits:

    its `request_id` is known                         it attaches to that run, or is refused if it is another plan
    an equal plan's end has not been told             it attaches to that run
    it does not compile, or breaks the policy         it is rejected
    a run under way could make one of its writes      it waits for that run, and is then decided again
    any other                                         it begins a run, with the writes that the session shares

Two equal plans are two runs only if their callers both wait, and gave them different ids.

All this happens under the session's lock. A run is listed in the session before it is stored, so a crash in between
leaves an entry with no run, which is dropped, and never a run that the next plan knows nothing of.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import closing

import attrs

from pacc.agent.compiled import encode_compiled
from pacc.agent.compiler import with_answer_as_step
from pacc.agent.knowledge import Kept
from pacc.analysis.policy import policy_faults
from pacc.compiler import Compiled, compile_read
from pacc.config import Policy
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.engine.options import RunOptions
from pacc.engine.prepare import Launch, as_fault, check_inputs, models_of, prepare, unmet_needs
from pacc.gateway.job import SessionPlan, Setting
from pacc.gateway.runs import Runs
from pacc.gateway.shared_writes import SharedWrites
from pacc.gateway.state import Sent, State, stored_state
from pacc.lowering.steps import Options
from pacc.model import Plan
from pacc.runnable import RunnablePlan, real_tools
from pacc.runner.host import ENDED
from pacc.syntax.sources import read_plan
from pacc.toolsources.catalogue import Catalogue, nested_in
from pacc_runtime.journal.journal import Journal
from pacc_runtime.values import Json, dump


@attrs.frozen
class Request:
    source: str | dict[str, Json] | list[Json]
    inputs: dict[str, Json]
    id: str | None


@attrs.frozen
class Attached:
    run_id: str


@attrs.frozen
class HeldUp:
    by: str


@attrs.frozen
class Admission:
    """Its methods block."""

    session: str
    runs: Runs
    catalogue: Catalogue
    policy: Policy
    options: RunOptions

    def decide(self, request: Request) -> Attached | HeldUp | Launch:
        """Raises PlanError."""
        plan, report = read_plan(request.source)
        # The same for a plan in any spelling or layout.
        text = json.dumps(plan.to_dict(), ensure_ascii=False, sort_keys=True)
        digest = hashlib.sha256(json.dumps([text, request.inputs], sort_keys=True).encode()).hexdigest()
        with closing(Journal(self.runs.journal)) as journal:
            state = self._tidied_state(journal)
            if not plan.steps:
                plan = with_answer_as_step(plan, report, state.kept)
            if not report.errors and (earlier := self._earlier_run(request, digest, state)):
                return Attached(earlier)
            kept = self._kept_values(journal, state, text, {*plan.inputs, *request.inputs})
            compiled, inputs = self._compile(plan, report, request.inputs, kept, exposed=state.exposed)
            nested = nested_in(self.catalogue, compiled.ir.tools)
            tools = real_tools(RunnablePlan(compiled.ir, nested))
            limited = {name: limit for name, limit in self.policy.max_calls.items() if name in tools}
            contended = [name for name, spec in tools.items() if not spec.repeatable or name in limited]
            if isinstance(found := self._shared_writes(journal, state, contended), HeldUp):
                return found
        parts, follows = found
        encoded = encode_compiled(compiled, {name: each.untrusted for name, each in kept.items()}, {}, "")
        setting = Setting(
            session=self.session,
            number=state.count + 1,
            kept={name: kept[name] for name in encoded["reads"]},
            shared=SharedWrites.merged(parts, tools),
            exposed=state.exposed,
            max_calls=limited,
        )
        launch = self._launch(SessionPlan.of(encoded, nested, setting), inputs)
        run_id = launch.header.run_id
        with stored_state(self.runs.journal, self.session) as (state, record):
            state.count = setting.number
            state.undone = sorted({each for part in parts for each in part.undone})
            state.runs[run_id] = Sent(digest=digest, request_id=request.id, tools=contended, follows=follows)
            if request.id is not None:
                record.add_request(request.id, run_id, digest)
        return launch

    def _tidied_state(self, journal: Journal) -> State:
        with stored_state(self.runs.journal, self.session) as (state, record):
            for run_id in state.runs.keys() - journal.lengths(state.runs).keys():
                if not state.runs.pop(run_id).has_begun:
                    record.drop_requests(run_id)
            for run_id, sent in state.runs.items():
                if run_id in self.runs.lost:
                    sent.delivered, sent.handed_by = False, None
            state.conclude(self.runs.token)
        return state

    def _earlier_run(self, request: Request, digest: str, state: State) -> str | None:
        def is_same(run_id: str, sent: Sent) -> bool:
            has_other_id = None not in (request.id, sent.request_id) and run_id in self.runs.awaited
            return sent.digest == digest and not (sent.is_told(self.runs.token) or has_other_id)

        same = next((run_id for run_id, sent in reversed(state.runs.items()) if is_same(run_id, sent)), None)
        if request.id is None:
            return same
        with stored_state(self.runs.journal, self.session) as (_, record):
            if (known := record.request(request.id)) is None:
                if same is not None:
                    record.add_request(request.id, same, digest)
                return same
        if known[1] != digest:
            message = (
                f"This `request_id` was used for another plan, or other inputs, in the run `{known[0]}`. "
                "Give this request an id of its own."
            )
            raise PlanError([Diagnostic("bad-request", message)])
        return known[0]

    def _kept_values(self, journal: Journal, state: State, text: str, inputs: set[str]) -> dict[str, Kept]:
        """Only those whose names occur in the plan's text, since each may cost a replay."""
        kept = {}
        for name, (run_id, step) in state.kept.items():
            if name in inputs or dump(name)[1:-1] not in text:
                continue
            run = self.runs.replay(journal, run_id or "", self.session)
            if run is not None and (value := run.output if step is None else run.steps.get(step)):
                kept[name] = value
        return kept

    def _compile(
        self, plan: Plan, report: Report, given: dict[str, Json], kept: Mapping[str, Kept], *, exposed: bool
    ) -> tuple[Compiled, dict[str, Json]]:
        compiled = compile_read(
            plan,
            report,
            self.catalogue.specs,
            kept={name: each.type for name, each in kept.items()},
            untrusted=[name for name, each in kept.items() if each.untrusted],
            options=Options(all_tasks_exposed=exposed),
            on_untrusted=self.options.get("on_untrusted") or "ask",
        )
        runnable = RunnablePlan(compiled.ir, nested_in(self.catalogue, compiled.ir.tools))
        inputs = check_inputs(compiled.ir.inputs, given, report, plan.at.child("inputs"))
        # A later plan may use any top-level step.
        warnings = [
            w for w in compiled.warnings if w.code != "unused-step" or w.step not in compiled.ir.steps
        ]
        if errors := [
            *report.errors,
            *unmet_needs(runnable, models_of(self.options, self.catalogue), self.options, compiled),
            *policy_faults(runnable, self.policy.max_calls, self.policy.max_model_calls),
        ]:
            raise PlanError(errors, warnings, compiled.source)
        return attrs.evolve(compiled, warnings=tuple(warnings)), inputs

    def _shared_writes(
        self, journal: Journal, state: State, contended: Iterable[str]
    ) -> tuple[list[SharedWrites], list[str]] | HeldUp:
        """What each run adds to the record, and the ids of those that have ended."""
        parts, ended, wanted = [SharedWrites(undone=state.undone)], [], set(contended)
        for run_id in [run_id for run_id, sent in state.runs.items() if sent.shares]:
            summary, clashes = journal.summary(run_id), not wanted.isdisjoint(state.runs[run_id].tools)
            is_under_way = self.runs.is_under_way(summary)
            # Whether a completed run still shares its writes depends on its answer, which is about to go out.
            if clashes and (is_under_way or (summary.status in ENDED and run_id in self.runs.awaited)):
                return HeldUp(run_id)
            if not is_under_way and (run := self.runs.replay(journal, run_id, self.session)):
                parts.append(run.shared)
                ended += [run_id] if run.has_ended else []
        return parts, ended

    def _launch(self, plan: SessionPlan, inputs: dict[str, Json]) -> Launch:
        models, warnings = models_of(self.options, self.catalogue), map(as_fault, plan.compiled.warnings)
        launch = prepare(
            plan, inputs, self.catalogue, models, self.options, title=plan.ir.name, warnings=tuple(warnings)
        )
        # Thousands of tools may be on offer, and each run would store them all.
        return attrs.evolve(launch, header=attrs.evolve(launch.header, catalogue=tuple(plan.specs.values())))
