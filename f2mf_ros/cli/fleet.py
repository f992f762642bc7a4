"""One job for each of several sources, shared among torchrun's processes. A bad source costs only its own result."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from f2mf_ros.errors import F2MFError

if TYPE_CHECKING:
    import torch

R = TypeVar("R")


def join_processes(device: str) -> "torch.device":
    from f2mf_ros.system import processes
    from f2mf_ros.system.device import choose_device

    chosen = choose_device(device)
    processes.join(chosen)
    return chosen


def for_each(work: Callable[[str], R], sources: Sequence[str]) -> tuple[dict[str, R], dict[str, str]]:
    """The results, and the causes of the failures, by source. If all fail, that is an error."""
    from f2mf_ros.system import processes

    def attempt(source: str) -> R | F2MFError:
        try:
            return work(source)
        except (F2MFError, OSError) as error:
            return F2MFError(str(error))

    outcomes = dict(zip(sources, processes.share_out(attempt, sources), strict=True))
    results = {source: outcome for source, outcome in outcomes.items() if not isinstance(outcome, F2MFError)}
    failed = {source: str(outcome) for source, outcome in outcomes.items() if source not in results}
    if not results:
        raise F2MFError(failed[sources[0]] if len(failed) == 1 else describe(failed, len(sources)))
    return results, failed


def describe(failed: dict[str, str], count: int) -> str:
    causes = (cause if source in cause else f"{source}: {cause}" for source, cause in failed.items())
    return f"{len(failed)} of {count} sources failed: {'; '.join(causes)}"
