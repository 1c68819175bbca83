"""Opens paths that are passed as `data`, in the format that their suffixes indicate."""

from betahat.sources.base import Source
from betahat.sources.csv_files import CsvSource, build_csv_options
from betahat.sources.files import Paths, detect_format, find_files
from betahat.sources.parquet_files import ParquetSource


def open_paths(paths: Paths) -> Source:
    files = find_files(paths)
    if detect_format(files) == "CSV":
        return CsvSource(files, build_csv_options())
    return ParquetSource(files)
