"""Runs the table of faults, each job also healthy, and prints the score beside torchrun's.
Then does the same for the slow jobs, which alone run if the first word is `slow`."""

import argparse
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from simulator.judge import judge, table

from .slow import scoring
from .staging import as_healthy, build_kernels, mistakes, mistakes_if_healthy, stage
from .table import ANYWHERE, CASES, NOBODY

_ANSWERS = ("right", "cannot tell", "wrong")
_SIMULATED_JOBS = 6600


def answer(case, rank):
    if rank is None:
        return "right" if case.named == NOBODY else "cannot tell"
    return "right" if rank == case.guilty and case.named != NOBODY else "wrong"


def main():
    parser = argparse.ArgumentParser(prog="./dev verdicts", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases with one of these in their names")
    parser.add_argument("--out", type=Path, required=True, help="where the jobs' files are kept")
    parser.add_argument("--jobs", type=int, default=4, help="how many run side by side")
    parser.add_argument("--seconds", type=float, default=60, help="how long a slow job trains")
    parser.add_argument("--rescore", action="store_true", help="score the slow jobs' kept files")
    options = parser.parse_args()
    if options.words[:1] == ["slow"]:
        return score_slow_jobs(options)
    if options.rescore:
        parser.error("--rescore is for the slow jobs: ./dev verdicts slow --rescore")
    return score_faults(options) | (0 if options.words else score_slow_jobs(options))


def score_slow_jobs(options):
    jobs, out = scoring.chosen(options.words[1:]), options.out.resolve() / "slow"
    if not options.rescore:
        scoring.run(jobs, out, options.seconds, options.jobs)
    return int(not scoring.score(jobs, out))


def score_faults(options):
    cases = [case for case in CASES if any(word in case.title for word in options.words or [""])]
    options.out.mkdir(parents=True, exist_ok=True)
    kernels = build_kernels(options.out)

    def run(case, healthy):
        folder = options.out.resolve() / f"{CASES.index(case)}{'-healthy' if healthy else ''}"
        shutil.rmtree(folder, ignore_errors=True)
        return stage(case, folder, kernels, healthy=healthy)

    ours, theirs, counts = Counter(), Counter(), Counter()
    print(f"{'':4}{'fault':74}{'report':13}torchrun")
    with ThreadPoolExecutor(options.jobs) as pool:
        runs, healthy_runs = {}, {}
        for case in cases:
            runs[case] = pool.submit(run, case, healthy=False)
            if as_healthy(case) not in healthy_runs:
                healthy_runs[as_healthy(case)] = pool.submit(run, case, healthy=True)
        for case in cases:
            faulty, healthy = runs[case].result(), healthy_runs[as_healthy(case)].result()
            our, their = answer(case, faulty.found.get("rank")), answer(case, faulty.torchruns_rank)
            # torchrun has a say only where a rank is guilty and the job has ended under it.
            is_compared = case.named != NOBODY and case.then != "ask" and "spawn" not in case.job
            ours[our] += is_compared
            theirs[their] += is_compared
            print(f"{CASES.index(case):<4}{case.title:74}{our:13}{their if is_compared else '-'}")
            wrong, alarms = mistakes(case, faulty), mistakes_if_healthy(case, healthy)
            for found, outcome in ((wrong, faulty), (alarms, healthy)):
                if found:
                    print(f"      MISTAKE: {'; '.join(found)}\n      {outcome.report['summary']}")
            has_place = case.place not in (None, ANYWHERE)
            counts.update(whole=not wrong, healthy=not alarms, placed=has_place)
            counts.update(places=has_place and not any("place" in text for text in wrong))
            sys.stdout.flush()

    print(f"\nThe guilty rank, in the {ours.total()} jobs that have one and ended under torchrun:")
    for name, score in (("hybridlog report", ours), ("torchrun's summary", theirs)):
        print(f"  {name:20}" + ", ".join(f"{score[key]} {key}" for key in _ANSWERS))
    print(f"The place is the marked line in {counts['places']:d} of {counts['placed']:d} jobs.")
    print(
        f"Rank, kind, place and cause are as in the table in {counts['whole']:d} of {len(cases)}."
    )
    print(f"Run healthy, {counts['healthy']:d} of {len(cases)} are no failure.")
    simulated = [] if options.words else [judge(seed) for seed in range(_SIMULATED_JOBS)]
    if simulated:
        print(f"\nIn simulated jobs:\n{table(simulated)}")
    is_right = counts["whole"] + counts["healthy"] == 2 * len(cases)
    return int(not is_right or any(outcome.mistake for outcome in simulated))


if __name__ == "__main__":
    sys.exit(main())
