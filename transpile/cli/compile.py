"""`transpile compile`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from transpile import files
from transpile.backends import Binary, get_backend
from transpile.cli import console, options
from transpile.cli.selection import Selection
from transpile.cli.translation import Translation
from transpile.errors import BackendUnavailable, CompileError
from transpile.targets import TARGETS, Options, Source, get_target
from transpile.toolchains import process, rtc, workers

_ARCH_PREFIXES = {"sm_": "cuda", "gfx": "hip"}


class _Job(NamedTuple):
    target: str
    arch: str | None
    source: Source


@click.command()
@options.selection
@options.targets("Compile this target, and fail if it refuses a kernel. Repeatable; all by default.")
@click.option("--arch", "archs", multiple=True, metavar="ARCH", help="Such as sm_90 or gfx942. Repeatable.")
@click.option("-o", "--output", type=options.FOLDER, help="Write the binaries and their manifest to this folder.")
@options.gradients
@options.binary_emission
@options.jobs
def compile(
    selection: Selection,
    named: Sequence[str],
    archs: Sequence[str],
    output: Path | None,
    gradients: Sequence[str] | None,
    emission: Options,
    jobs: int | None,
) -> None:
    """Compile with NVRTC, hipRTC and wgpu, and show the registers.

    No GPU is needed. With no --arch, it compiles for this machine's GPU, or else for sm_90 and gfx942.
    """
    wanted = _by_target(archs, named or TARGETS)
    translation = Translation(selection, named or TARGETS, bool(named), emission, gradients)
    if not translation.kernels:
        raise SystemExit(console.FAILED)
    bundle = translation.bundle()
    planned = [
        _Job(target, arch, source)
        for target, sources in bundle.sources.items()
        for arch in wanted.get(target, [None])
        for source in sources
    ]
    outcomes = _compile_all(planned, translation, jobs or process.cores())
    built = [(job, binary) for job, binary in outcomes if isinstance(binary, Binary)]
    failures = [(job, error) for job, error in outcomes if isinstance(error, Exception)]
    status = console.FAILED if translation.failed else 0
    for code, message in dict.fromkeys(map(_explain, _narrowest(failures))):
        console.note(message)
        status = max(status, code)
    if built:
        _print(built)
    if output:
        # A file that lacks a kernel must not take the place of a whole one.
        rejected = {(job.target, job.arch) for job, _ in failures}
        whole = [(job, binary) for job, binary in built if binary.data and (job.target, job.arch) not in rejected]
        index = output / f"{bundle.stem}.binaries.json"
        if whole and translation.may_replace(index):
            _write(index, whole, bundle.manifest)
    raise SystemExit(status)


def _by_target(archs: Sequence[str], targets: Sequence[str]) -> dict[str, list[str | None]]:
    found: dict[str, list[str | None]] = {}
    for arch in dict.fromkeys(archs):
        target = _ARCH_PREFIXES.get(arch[:3], "")
        if target not in targets:
            problem = f"needs -t {target}" if target else "is not an architecture such as sm_90 or gfx942"
            raise click.BadParameter(f"{arch!r} {problem}", param_hint="--arch")
        found.setdefault(target, []).append(arch)
    return found


def _compile_all(planned: Sequence[_Job], translation: Translation, jobs: int) -> list[tuple[_Job, Binary | Exception]]:
    """A file that is rejected is tried again in halves, so that one bad kernel does not hide the others."""
    outcomes: list[tuple[_Job, Binary | Exception]] = []
    while planned:
        again = []
        with console.progress(len(planned), "compiling") as advance:
            for job, outcome in zip(planned, workers.in_threads(_compile, planned, jobs), strict=True):
                if isinstance(outcome, CompileError) and len(job.source.entries) > 1:
                    again += _halves(job, translation)
                outcomes.append((job, outcome))
                advance()
        planned = again
    return outcomes


def _compile(job: _Job) -> Binary | Exception:
    try:
        return get_backend(job.target).compile(job.source, job.arch)
    except (CompileError, BackendUnavailable, rtc.UnknownArchitecture) as error:
        return error


def _halves(job: _Job, translation: Translation) -> list[_Job]:
    kernels = [kernel for kernel in translation.kernels if kernel.name in job.source.entries]
    halves = kernels[: len(kernels) // 2], kernels[len(kernels) // 2 :]
    emit = get_target(job.target).emit
    return [job._replace(source=s) for half in halves for s in emit(half, translation.stem, translation.options)]


def _narrowest(failures: Sequence[tuple[_Job, Exception]]) -> Iterator[Exception]:
    """Leaves out the error of a file if a part of that file has one too."""
    for job, error in failures:
        alike = (other for other, _ in failures if (other.target, other.arch) == (job.target, job.arch))
        if not any(other.source.entries.keys() < job.source.entries.keys() for other in alike):
            yield error


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, rtc.UnknownArchitecture):
        return console.USAGE, f"error: {error}"
    return console.explain(error)


def _print(built: Sequence[tuple[_Job, Binary]]) -> None:
    rows = [["kernel", "target", "arch", "registers"]]
    for job, binary in built:
        for name, entry in job.source.entries.items():
            registers = str(binary.registers[entry["entry_point"]] if binary.registers else "-")
            if (wide := entry.get("wide")) and binary.registers:
                registers += f" ({binary.registers[wide['entry_point']]} wide)"
            rows.append([name, job.target, binary.arch or "-", registers])
    console.table(rows)


def _write(index: Path, built: Sequence[tuple[_Job, Binary]], manifest: dict[str, object]) -> None:
    contents: dict[Path, str | bytes] = {}
    listed = []
    for job, binary in built:
        # An AMD architecture can have features, as in gfx90a:xnack-, and Windows has no colons in names.
        name = ".".join(filter(None, [Path(job.source.name).stem, binary.arch.replace(":", "_")])) + binary.suffix
        contents[index.with_name(name)] = binary.data
        listed.append({"file": name, "target": job.target, "arch": binary.arch, "registers": dict(binary.registers)})
    contents[index] = json.dumps(manifest | {"binaries": listed}, indent=2) + "\n"
    files.write_all(contents)
    console.result("\n".join(map(str, contents)))
