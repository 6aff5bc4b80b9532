"""A recording as one self-contained page."""

from __future__ import annotations

import itertools
import linecache
import math
import os
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import quote

from opreg.calls import Call
from opreg.config import CONFIG
from opreg.observe.findings import MAX_PRINTED, Ledger, percent, short
from opreg.observe.recording import Block, History, Recording, padding_bytes
from opreg.tensor import BufferType
from opreg.tensor.packing import packed_size

WIDTH, HEIGHT = 1000, 150  # of a chart, in its own units
MAX_TIGHTEST = 20  # lines, in the list of those with the least L1 to spare


def render(
    recording: Recording, program: str, error: BaseException | None = None, *, ledger: Ledger | None = None
) -> str:
    """The page for a run of `program` that ended with `error`, or well. `ledger` is that of `--accuracy`."""
    histories = sorted(
        recording.memories.values(), key=lambda each: (each.refused is None, each.tightest is None, each.kind.value)
    )
    outcome = "" if error is None else f"<pre class=error>{escape(f'{type(error).__name__}: {error}')}</pre>"
    outcome += _accuracy(ledger) if ledger and ledger.worst else ""
    memories = "".join(_memory(history, recording.steps) for history in histories) or "<p>No device memory was used."
    ops = (
        "<section id=ops><h2>Ops <small>by the line that calls them; click a heading to sort</small></h2>"
        "<p>Times are this host's and say nothing of a card's. A caller's time includes its waits for the worker.</p>"
        f"{_ops(recording)}</section>"
    )
    return _page(
        program, f"{recording.steps:,} op calls", outcome + _warnings(recording) + memories + _spare(recording) + ops
    )


def _accuracy(ledger: Ledger) -> str:
    rows = [
        [
            f"<td>{_line(*each.place.sites[0])}<br><small>{escape(ledger.via(each))}</small>",
            _text(each.place.op),
            *(_number(min(error, 1e30), percent(error)) for error in (each.own.error, *each.parts, each.built.error)),
            *(_number(x.correlation, f"{x.correlation:.6f}") for x in (each.own, each.built)),
            _text(each.advice),
        ]
        for each in ledger.ranked()
    ]
    errors = ["#Adds", "#Inputs' formats", "#Arithmetic", "#Output's format", "#Built up"]
    notes = "".join(f"<p>{escape(each)}</p>" for each in (*ledger.outcome(), *ledger.caveats()))
    return (
        f"<section id=accuracy><h2>Accuracy <small>against a float32 shadow</small></h2>{notes}{_error_chart(ledger)}"
        f"{_table(['Source', 'Op', *errors, '#Own correlation', '#Built-up correlation', 'Try'], rows)}</section>"
    )


def _error_chart(ledger: Ledger) -> str:
    def y(error: float) -> float:
        return HEIGHT * min(max(-math.log10(max(error, 1e-4)) / 4, 0), 1)

    width = WIDTH / ledger.steps
    moves = "".join(
        f"H{place * ledger.steps_per_point * width:.1f}V{y(error):.1f}" for place, error in enumerate(ledger.points)
    )
    marks = "".join(
        f'<path class=peak d="M{(each.step - 0.5) * width:.1f} {HEIGHT}V{y(each.own.error):.1f}">'
        f"<title>{escape(short(each.place.sites[0]))} adds {percent(each.own.error)}</title></path>"
        for each in ledger.ranked()[:MAX_PRINTED]
    )
    grid = "".join(f"M0 {y(error):.1f}H{WIDTH}" for error in (0.1, 0.01, 0.001))
    return (
        "<div class=axis><span>100% at the top; rules at 10%, 1% and 0.1%</span>"
        "<span><i class=used></i>error built up <i class=peak></i>what the worst lines add</span></div>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio=none class=chart role=img aria-label="Error">'
        f'<path class=used d="M0 {HEIGHT}{moves}H{WIDTH}V{HEIGHT}Z"/><path class=rule d="{grid}"/>{marks}</svg>'
        f"<div class=axis><span>0</span><span>results</span><span>{ledger.steps:,}</span></div>"
    )


def _warnings(recording: Recording) -> str:
    parts = [
        f"<h3>{_line(file, line)}</h3>" + "".join(f"<pre class=warning>{escape(each)}</pre>" for each in list(messages))
        for (file, line), messages in recording.warnings.copy().items()
    ]
    title = "<h2>Warnings <small>calls that a card would refuse or misread</small></h2>"
    return f"<section id=warnings>{title}{''.join(parts)}</section>" if parts else ""


def _spare(recording: Recording) -> str:
    rows = [
        [
            _text(each.call.outermost.name),
            _number(each.spare, _size(each.spare)),
            _number(each.extent, _size(each.extent)),
            _text(each.name),
            _text(max(each.buffers, key=lambda buffer: buffer.size).name),
            _source(each.call),
        ]
        for each in sorted(recording.tightest.copy().values(), key=lambda each: each.spare)[:MAX_TIGHTEST]
    ]
    unknown = sorted({each.call.name for each in recording.ops.copy().values() if not each.is_modelled})
    parts = [
        "<h2>Least L1 to spare <small>between a program's circular buffers and the lowest tensor</small></h2>",
        f"<p class=warning>Scratch is not modelled, so not counted, for {escape(', '.join(unknown))}.</p>"
        * bool(unknown),
        _table(["Op", "#To spare", "#Circular buffers", "Program", "Largest buffer", "Source"], rows) * bool(rows),
    ]
    return f"<section id=spare>{''.join(parts)}</section>" if rows or unknown else ""


def peak_share(recording: Recording, kind: BufferType) -> float:
    """How full that memory became, on the device where it was fullest."""
    histories = [each for each in recording.memories.values() if each.kind is kind and each.peak.used]
    return max((each.peak.used / each.allocator.capacity for each in histories), default=0.0)


def render_index(title: str, tests: Sequence[tuple[str, str, str, float, float]]) -> str:
    """The page that leads to many others. A test is its name, link, outcome, and peak shares of L1 and DRAM."""
    rows = [
        [f'<td><a href="{quote(link)}">{escape(name)}</a>', _text(outcome), *(_number(x, f"{x:.1%}") for x in peaks)]
        for name, link, outcome, *peaks in tests
    ]
    table = _table(["Test", "Outcome", "#Peak L1", "#Peak DRAM"], rows)
    return _page(title, f"{len(tests):,} tests", f"<section id=ops>{table}</section>")


def _page(title: str, count: str, body: str) -> str:
    page = Template(files("opreg.observe").joinpath("report.html").read_text(encoding="utf-8"))
    summary = f"{count} on {CONFIG.arch}{'' if CONFIG.compute else ', not computed'}"
    return page.substitute(title=escape(title), summary=escape(summary), body=body)


def _memory(history: History, steps: int) -> str:
    allocator, peak = history.allocator, history.peak
    bank = "bank" if history.kind in (BufferType.DRAM, BufferType.TRACE) else "core"
    blocks = history.at_peak
    stored, padding = (sum(measure(block.spec) for block in blocks) for measure in (packed_size, padding_bytes))
    free = allocator.capacity - peak.used
    figures = [
        (_share(peak.used, allocator.capacity), f"peak: {_size(peak.used)} of {_size(allocator.capacity)} per {bank}"),
        (f"{len(blocks):,}", f"tensors alive at the peak, op call {peak.step:,}"),
        (_size(padding), f"lost to tile padding at the peak, {_share(padding, stored)} of what is stored"),
        (_share(peak.stranded, free), f"fragmentation at the peak; largest free block {_size(free - peak.stranded)}"),
    ]
    parts = [
        f"<h2>{history.kind.name} <small>{escape(history.device)}, {allocator.banks} {bank}s a chip</small></h2>",
        "<div class=figures>",
        *(f"<div><b>{value}</b>{label}</div>" for value, label in figures),
        "</div>",
        _chart(history, steps, bank),
    ]
    if history.refused is not None:
        request = history.refused
        parts.append(
            f"<h3 class=refused>Out of memory: {_origin(request.call)} asked for {_size(request.size)} per {bank}, "
            f"for {escape(str(request.spec))}</h3>"
        )
        parts.append(_blocks("Alive at that moment", history, history.at_refusal, bank))
    if blocks and (history.refused is None or set(history.at_refusal) != set(blocks)):
        parts.append(_blocks("Alive at the peak", history, blocks, bank))
    if (program := history.tightest) is not None:
        title = f"With the least to spare, {_size(program.spare)}: {escape(program.name)} of {_origin(program.call)}"
        parts.append(_blocks(title, history, history.at_tightest, bank, program.extent))
    return f"<section>{''.join(parts)}</section>"


def _chart(history: History, steps: int, bank: str) -> str:
    top = max((point.total + point.stranded for point in history.points), default=0) or 1

    # A call's changes share its width.
    calls = [list(group) for _, group in itertools.groupby(history.points, lambda point: point.step)]
    points = [point._replace(step=point.step + i / len(call)) for call in calls for i, point in enumerate(call)]

    def x(step: float) -> float:
        """Where op call number `step` begins."""
        return round(WIDTH * max(step - 1, 0) / max(steps, 1), 1)

    def area(kind: str, levels: Iterable[int]) -> str:
        moves = "".join(
            f"H{x(point.step)}V{HEIGHT * (1 - level / top):.1f}" for point, level in zip(points, levels, strict=True)
        )
        return f'<path class={kind} d="M0 {HEIGHT}{moves}H{WIDTH}V{HEIGHT}Z"/>'

    return (
        f"<div class=axis><span>{_size(top)} per {bank}</span><span><i class=used></i>tensors "
        f"<i class=temporary></i>temporaries {'<i class=circular></i>circular buffers ' * bool(history.tightest)}"
        "<i class=stranded></i>free, but cut off from the largest free block "
        "<i class=peak></i>peak of tensors</span></div>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio=none class=chart role=img aria-label="Memory in use">'
        f"{area('stranded', (point.total + point.stranded for point in points))}"
        f"{area('used', (point.total for point in points))}"
        f"{area('temporary', (point.circular + point.temporary for point in points))}"
        f"{area('circular', (point.circular for point in points))}"
        f'<path class=peak d="M{x(history.peak.step)} 0V{HEIGHT}"/></svg>'
        f"<div class=axis><span>0</span><span>op calls</span><span>{steps:,}</span></div>"
    )


def _blocks(title: str, history: History, blocks: Sequence[Block], bank: str, circular: int = 0) -> str:
    start, scale = history.allocator.start, WIDTH / (history.allocator.capacity or 1)
    boxes = "".join(
        f'<rect x="{(block.address - start) * scale:.2f}" width="{block.size * scale:.2f}" height="1" '
        f'class="shade{place % 2} {block.role}"><title>{escape(str(block.spec))}</title></rect>'
        for place, block in enumerate(sorted(blocks, key=lambda block: block.address))
    )
    if circular:  # lower than the tensors, so that an overlap shows
        boxes += f'<rect y=".4" width="{circular * scale:.2f}" height=".6" class=circular>'
        boxes += f"<title>Circular buffers, {_size(circular)}</title></rect>"
    rows = [
        [
            _text(f"{block.spec}{block.role and f' ({block.role})'}"),
            _number(block.size, _size(block.size)),
            _number(padding_bytes(block.spec), _size(padding_bytes(block.spec))),
            _number(block.address, f"{block.address:#x}"),
            _text(block.call.outermost.name if block.call else ""),
            _source(block.call),
        ]
        for block in sorted(blocks, key=lambda block: -block.size)
    ]
    headings = ["Tensor", f"#Per {bank}", "#Padding, in all", "#Address", "Made by", "Source"]
    return (
        f"<h3>{title} <small>by address</small></h3>"
        f'<svg viewBox="0 0 {WIDTH} 1" preserveAspectRatio=none class=map role=img aria-label="Address map">'
        f"{boxes}</svg>{_table(headings, rows) * bool(rows)}"
    )


def _ops(recording: Recording) -> str:
    rows = [
        [
            _text(totals.call.name),
            _number(totals.calls, f"{totals.calls:,}"),
            _number(totals.caller_seconds, f"{totals.caller_seconds * 1e3:,.2f}"),
            _number(totals.worker_seconds, f"{totals.worker_seconds * 1e3:,.2f}"),
            _number(totals.allocated, _size(totals.allocated)),
            _number(totals.padding, _size(totals.padding)),
            _text(str(totals.largest or "")),
            _source(totals.call),
        ]
        for totals in sorted(recording.ops.copy().values(), key=lambda totals: -totals.allocated)
    ]
    headings = ["Op", "#Calls", "#Caller, host ms", "#Worker, host ms", "#Allocated", "#Padding", "Largest", "Source"]
    return _table(headings, rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with # stands over numbers."""
    head = "".join(f"<th{' class=n' * (each[0] == '#')}><button>{each.lstrip('#')}</button>" for each in headings)
    body = "".join(f"<tr>{''.join(row)}" for row in rows)
    return f"<div class=scroll><table><thead><tr>{head}<tbody>{body}</table></div>"


def _text(text: str) -> str:
    return f"<td>{escape(text)}"


def _number(value: float, text: str) -> str:
    return f'<td class=n data-value="{value}">{text}'


def _origin(call: Call | None) -> str:
    if call is None:
        return "the program"
    call = call.outermost
    return escape(f"{call.name} at {os.path.basename(call.site)}")


def _source(call: Call | None) -> str:
    if call is None:
        return "<td>"
    call = call.outermost
    return f'<td title="{escape(call.site)}">{_line(call.code.co_filename, call.line)}'


def _line(file: str, line: int) -> str:
    return f"{escape(os.path.basename(file))}:{line} <code>{escape(linecache.getline(file, line).strip())}</code>"


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(count) < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:,.0f} B" if unit == "B" else f"{count:,.1f} {unit}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "0%"
