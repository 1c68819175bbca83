"""R's lm and fixest. R measures the time itself, which excludes its startup and the data transfer."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.data import Data
from bench.spec import BATCH_SECONDS, MAX_COMPARED_VALUES, Contender, Model, Run, Timer, sort_estimates, wrap_values


def get_rscript_path() -> str:
    return os.environ.get("RSCRIPT", "Rscript")


@functools.cache
def is_installed(package: str) -> bool:
    expression = "quit(status = !nzchar(system.file(package = commandArgs(TRUE))))"
    if not shutil.which(get_rscript_path()):
        return False
    return subprocess.run([get_rscript_path(), "-e", expression, package]).returncode == 0


def _write_columns(data: Data, directory: Path) -> None:
    for name, column in data.columns.items():
        dtype, suffix = ("i4", "integer") if column.dtype.kind == "i" else ("f8", "double")
        column.astype(dtype, copy=False).tofile(directory / f"{name}.{suffix}")
    for name, labels in data.labels.items():
        (directory / f"{name}.labels").write_text("\n".join(labels) + "\n")


def _make_contender(name: str, package: str, task: str) -> Contender:
    def prepare(data: Data, model: Model) -> Timer:
        with tempfile.TemporaryDirectory() as directory:
            _write_columns(data, Path(directory))
            settings = {
                "directory": directory,
                "package": package,
                "task": task,
                "formula": model.formula,
                "weights": model.weights or "",
                "vcov": "~" + "+".join(model.cluster) if model.cluster else model.vcov,
                "threads": len(os.sched_getaffinity(0)),
                "batch_seconds": BATCH_SECONDS,
                "max_compared_values": MAX_COMPARED_VALUES,
            }
            arguments = [f"{key}={value}" for key, value in settings.items()]
            process = subprocess.Popen(
                [get_rscript_path(), str(Path(__file__).with_name("serve.R")), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                bufsize=1,
                env={**os.environ, "TMPDIR": tempfile.gettempdir()},
            )

            def receive_numbers() -> np.ndarray:
                assert process.stdout
                line = process.stdout.readline()
                if not line:
                    raise RuntimeError("the R process exited")
                return np.array(line.replace("NA", "nan").split(), dtype=float)

            receive_numbers()

        def time_call() -> Run:
            print(file=process.stdin)
            seconds = receive_numbers()[0]
            numbers = receive_numbers()
            return Run(seconds, wrap_values(numbers) if task == "predict" else sort_estimates(*np.split(numbers, 2)))

        return time_call

    return Contender(name, prepare, (f"R:{package}",))


LM = _make_contender("R lm", "stats", "fit")
FIXEST = _make_contender("fixest", "fixest", "fit")
LM_PREDICT = _make_contender("R lm", "stats", "predict")
FIXEST_PREDICT = _make_contender("fixest", "fixest", "predict")
