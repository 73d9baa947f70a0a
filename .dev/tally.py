"""Sums CTest's JUnit reports into one line. Fails if a test did, or if none ran."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(test: ElementTree.Element) -> str:
    if test.get("status") == "run":
        return "passed"
    # CTest also calls a test skipped when it could not start it.
    skip = test.find("skipped")
    asked_to_skip = skip is not None and skip.get("message", "").startswith("SKIP_")
    return "skipped" if asked_to_skip or test.get("status") == "disabled" else "failed"


def main() -> int:
    counts: Counter[str] = Counter()
    for report in map(Path, sys.argv[1:]):
        if not report.exists():
            print(f"FAILED: ctest ended without writing {report}")
            counts["failed"] += 1
            continue
        for test in ElementTree.parse(report).iter("testcase"):
            counts[outcome(test)] += 1
            if outcome(test) == "failed":
                print(f"FAILED: {test.get('name')} (see {report})")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return int(counts["failed"] > 0 or counts.total() == 0)


if __name__ == "__main__":
    sys.exit(main())
