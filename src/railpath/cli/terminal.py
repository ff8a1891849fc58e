"""Messages and progress, on standard error."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

LOG_INTERVAL_S = 15


def install_signal_handlers() -> None:
    """Makes SIGTERM and SIGHUP raise KeyboardInterrupt, so that files and connections close as on Ctrl-C."""

    def raise_interrupt(signal_number: int, _: object) -> None:
        # SIGHUP often arrives twice, from the shell and the terminal, and the second would interrupt the cleanup.
        signal.signal(signal_number, signal.SIG_IGN)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # nohup ignores SIGHUP, which must be preserved.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, raise_interrupt)


def print_message(message: object) -> None:
    """Prints `message` to standard error. Control characters are escaped, since a file name may contain them."""
    print(
        "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(message)),
        file=sys.stderr,
    )


def print_error(problem: object) -> None:
    print_message(f"railpath: {problem}")


def report_skipped(skipped: Mapping[str, int]) -> None:
    for reason, count in skipped.items():
        print_message(f"Skipped {count}: {reason}")


@contextmanager
def track_progress(title: str, total: int | None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields a function to call after each item, with an optional note. Without a TTY, it logs periodically."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress, TextColumn

        columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}"))
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total, completed=done, note="")
            yield lambda note="": bar.update(task, advance=1, note=note)
        return
    last_log_time = time.monotonic()

    def advance(note: str = "") -> None:
        nonlocal done, last_log_time
        done += 1
        if time.monotonic() - last_log_time > LOG_INTERVAL_S:
            last_log_time = time.monotonic()
            print_message(f"{title}: {done}{f' of {total}' if total else ''} {note}".rstrip())

    yield advance
