"""Reproduce the figures of the README, ours and the peers'. Prints Markdown tables, and saves them with a JSON copy.

    python benchmarks/headline.py DATA
    python benchmarks/headline.py DATA --parts enhancement --sets tune --enhancers raw stft --matchers bozorth3

Parts:
  speed        Time per print against each peer, on the test sets. Without DATA, on synthetic prints.
  startup      Seconds to the first result, with and without compiled kernels, and those of two commands.
  enhancement  Equal error rate, in percent, after each enhancer, with each matcher.
  minutiae     Equal error rate of each extractor on the raw prints, with MCC.
  quality      `assess` and NFIQ 2 as predictors of matching on the raw prints.

The last three need DATA. A method is one of the names below, or a MODULE.FUNCTION that accepts `dpi`.
A matcher is bozorth3, which uses MINDTCT's minutiae, or an extractor, whose minutiae MCC compares.
"Change" is the paired difference to the first method of the group. Brackets hold 95% bootstrap intervals over fingers.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import accuracy
import datasets
import joblib
import speed_ratios
from methods import PEERS, VARIANTS, MethodRunner, resolve_method
from report import describe_hardware, format_markdown_table
from timing import benchmark_commands

TIMING_PARTS = ["speed", "startup"]
ACCURACY_PARTS = ["enhancement", "minutiae", "quality"]
SET_GROUPS = {"tune": datasets.TUNING_SETS, "test": datasets.TEST_SETS}
ENHANCERS = ["raw", "pyfing", "pyfing-neural", "fpfilters.enhance", "fpfilters_nn.enhance"]
EXTRACTORS = ["leader", "mindtct", "fpfilters.extract_minutiae", "fpfilters_nn.extract_minutiae"]
QUALITY_MATCHERS = ["bozorth3", "fpfilters.extract_minutiae"]

type Table = tuple[str, list[dict[str, Any]]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.epilog = f"Peers: {', '.join(PEERS)}\nVariants of ours: {', '.join(VARIANTS)}"

    def add_list_option(name: str, default: list[str], description: str, **options: Any) -> None:
        parser.add_argument(
            name, nargs="+", default=default, help=f"{description}; default: {' '.join(default)}", **options
        )

    parser.add_argument("data", type=Path, nargs="?", default=os.environ.get("PRINTS"), help=datasets.DATA_HELP)
    parts, peers = TIMING_PARTS + ACCURACY_PARTS, list(speed_ratios.METHODS_BY_PEER)
    add_list_option("--parts", parts, "what to measure", choices=parts, metavar="PART")
    add_list_option("--sets", list(SET_GROUPS), "groups of sets, or single ones such as fvc2002/DB1_B")
    add_list_option("--enhancers", ENHANCERS, "for enhancement")
    add_list_option("--matchers", ["bozorth3", "leader"], "for enhancement")
    add_list_option("--extractors", EXTRACTORS, "for minutiae")
    add_list_option("--peers", peers, "for speed", choices=peers, metavar="PEER")
    parser.add_argument("--fingers", type=int, help="use only this many fingers of each set, for a quick check")
    parser.add_argument("--jobs", type=int, default=1, help="number of sets to match in parallel")
    parser.add_argument("--cache", type=Path, default=Path("out/peers"), help="directory for the peers' results")
    parser.add_argument("--no-cache", dest="cache", action="store_const", const=None)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/headline"), help="directory for the tables")
    arguments = parser.parse_args()
    if arguments.data is None:
        if not set(arguments.parts) & set(TIMING_PARTS):
            parser.error(f"--parts {' '.join(arguments.parts)} requires DATA")
        print("DATA is not given, so only timings on synthetic prints are measured.", file=sys.stderr)
        arguments.parts = [part for part in arguments.parts if part in TIMING_PARTS]
    names = {"enhancement": arguments.enhancers + arguments.matchers, "minutiae": arguments.extractors}
    for name in {name for part in arguments.parts for name in names.get(part, [])} - {"bozorth3"}:
        try:
            resolve_method(name)
        except (ValueError, ImportError, AttributeError) as error:
            parser.error(f"{name!r} is not a method: {error}")
    return arguments


def load_sets(arguments: argparse.Namespace, group: str) -> list[datasets.Dataset]:
    names = SET_GROUPS.get(group, [group])
    return [datasets.load_dataset(arguments.data, name, arguments.fingers) for name in names]


def measure_speed(arguments: argparse.Namespace) -> Table:
    if arguments.data is None:
        group, sets = "synthetic", speed_ratios.generate_synthetic_sets()
    else:
        group = "test" if "test" in arguments.sets else arguments.sets[0]
        sets = load_sets(arguments, group)
    return f"speed, {group}", list(speed_ratios.measure_speed_ratios(sets, arguments.peers))


def measure_accuracy(arguments: argparse.Namespace, part: str, group: str) -> Table:
    label_names, measure_set, *options = {
        "enhancement": (["Matcher", "Enhancer"], accuracy.measure_enhancers, arguments.enhancers, arguments.matchers),
        "minutiae": (["Extractor"], accuracy.measure_extractors, arguments.extractors),
        "quality": (["Matcher", "Statistic", "Score"], accuracy.measure_quality_scores, QUALITY_MATCHERS),
    }[part]
    sets, runner = load_sets(arguments, group), MethodRunner(arguments.cache)
    results = joblib.Parallel(arguments.jobs)(joblib.delayed(measure_set)(runner, each, *options) for each in sets)
    estimates_by_set = {dataset.name: estimates for dataset, estimates in zip(sets, results, strict=True)}
    return f"{part}, {group}", accuracy.summarize_estimates(label_names, estimates_by_set)


def measure_parts(arguments: argparse.Namespace) -> Iterator[Table]:
    for part in arguments.parts:
        if part == "speed":
            yield measure_speed(arguments)
        elif part == "startup":
            yield part, list(benchmark_commands())
        else:
            yield from (measure_accuracy(arguments, part, group) for group in arguments.sets)


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"hardware": describe_hardware(), "arguments": sys.argv[1:]}
    sections, start = [describe_hardware()], time.perf_counter()
    print(sections[0])
    for title, rows in measure_parts(arguments):  # The files are rewritten after each table, as a run takes long.
        results[title] = rows
        sections.append(f"## {title}\n\n{format_markdown_table(list(rows[0]), [row.values() for row in rows])}")
        print(f"\n{sections[-1]}\n\n({time.perf_counter() - start:.0f} s so far)", flush=True)
        (arguments.output / "headline.json").write_text(json.dumps(results, indent=1))
        (arguments.output / "headline.md").write_text("\n\n".join(sections) + "\n")


if __name__ == "__main__":
    main()
