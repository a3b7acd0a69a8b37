from pathlib import Path

import stoker


class MyPlugin:
    """Appends each metric to a file. One may come twice, and then has the same `seq` and name."""

    def __init__(self, file: str = "metrics.txt") -> None:
        self.path = Path(file)
        self.lines: list[str] = []

    def open(self, run: stoker.TrackedRun) -> None:
        self.path = Path(run.folder, self.path)

    def on_metric(self, event: stoker.Event) -> None:
        self.lines.append(f"{event.seq} {event.step} {event.value} {event.name}\n")

    def flush(self) -> None:
        """The events so far count as delivered once this returns."""
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(self.lines)
        self.lines.clear()
