"""Peak memory of an analysis as recordings grow, and of the server during a large upload."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

from benchmarks.support import synthetic_video
from benchmarks.support.harness import Options, measure_resident_mb, parse_options, run_module
from benchmarks.support.server import TOKEN, run_server


def main(options: Options) -> None:
    source_s = 20 if options.small else synthetic_video.DEFAULT_DURATION_S
    lengths_s, upload_s = ([40], 40) if options.small else ([600, 6000], 2400)
    [source] = synthetic_video.make_full_hd(options.timed_operation, source_s, [1])
    for length_s in lengths_s:
        with TemporaryDirectory() as directory:
            path = synthetic_video.cut_to_duration(source, length_s, Path(directory))
            run = run_module("phaselib", "analyze", path, "--procedure", "cholecystectomy")
        print(
            f"analyze, {length_s / 60:.0f} min: {run.peak_mb:.0f} MB, {run.seconds:.1f} s",
            flush=True,
        )
    with TemporaryDirectory() as directory:
        _upload(
            synthetic_video.cut_to_duration(source, upload_s, Path(directory)),
            Path(directory) / "library",
        )


def _upload(path: Path, library: Path) -> None:
    size = path.stat().st_size
    with run_server(library) as server, path.open("rb") as file, ThreadPoolExecutor() as pool:
        before_mb = peak_mb = measure_resident_mb(server.pid, children=False)
        url = f"{server.url}/api/uploads?procedure=cholecystectomy&name=large.mp4&token={TOKEN}"
        start_time = time.perf_counter()
        response = pool.submit(
            urlopen, Request(url, file, {"Content-Length": str(size)}, method="PUT")
        )
        while not response.done():
            peak_mb = max(peak_mb, measure_resident_mb(server.pid, children=False))
            time.sleep(0.02)
        seconds = time.perf_counter() - start_time
        assert json.load(response.result())["new"]
    print(
        f"upload, {size / 1e9:.2f} GB in {seconds:.1f} s: "
        f"server {before_mb:.0f} MB, then at most {peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    main(parse_options(__doc__))
