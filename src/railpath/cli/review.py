from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from railpath.cli.options import Overwrite, Topic
from railpath.cli.terminal import print_error, print_message, track_progress


def review(
    records: Annotated[Path, Argument(help="A file of records that `railpath detect` wrote.")],
    out: Annotated[Path, Option(metavar="DIRECTORY", help="For the page; with --marks, for the labels.")],
    footage: Annotated[
        Path | None, Option(metavar="FILE|DIRECTORY", help="The path of footage that has moved.")
    ] = None,
    marks: Annotated[
        Path | None, Option(metavar="FILE", help="A list that the page saved. Writes its frames for labelme.")
    ] = None,
    topic: Topic = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a page that shows a ride's results and events.

    It opens from disk, and proposes frames to label. With --marks, writes the marked frames for labelme instead.
    """
    from railpath.applications.review.footage_search import FootageSearch
    from railpath.applications.review.marks import export_marked_frames
    from railpath.applications.review.page import write_review

    if marks:
        summary = export_marked_frames(FootageSearch(records, footage, topic), marks, out, overwrite)
        count = summary.written_count
        print_message(
            f"Wrote {count} image{'s' * (count != 1)} with railpath's predictions. Correct them in labelme: {out}"
        )
        if summary.kept_labels:
            print_message(
                f"Kept {len(summary.kept_labels)} that may have been corrected, such as {summary.kept_labels[0]}"
            )
        return
    result = write_review(records, out, footage=footage, topic=topic, overwrite=overwrite, progress=track_progress)
    for problem in result.problems:
        print_error(problem)
    print_message(f"{len(result.events)} event{'s' * (len(result.events) != 1)}. Open {result.page}")
    raise Exit(1 if result.problems else 0)
