"""Scores `hybridlog report` on simulated jobs, or writes the files of one."""

import argparse
import sys
from pathlib import Path

from .cluster import Cluster, draw
from .judge import judge, table


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m simulator", description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, help="describe this job alone")
    parser.add_argument("--out", type=Path, help="a new folder for that job's files")
    parser.add_argument("--seeds", "-n", type=int, default=2200, help="how many jobs to score")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--version", type=int, choices=(2, 3), default=3, help="of the files")
    parser.add_argument("--untold", action="store_true", help='also list each "cannot tell"')
    options = parser.parse_args(arguments)
    if options.out and (options.seed is None or any(options.out.glob("rank*"))):
        parser.error("--out needs a seed, and a folder that has no run in it")
    if options.seed is not None:
        return _describe(options.seed, options.version, options.out)

    seeds = range(options.first, options.first + options.seeds)
    outcomes = [judge(seed, options.version) for seed in seeds]
    for outcome in outcomes:
        if outcome.mistake or (options.untold and outcome.is_untold):
            print(outcome)
    print(table(outcomes))
    return int(any(outcome.mistake for outcome in outcomes))


def _describe(seed, version, folder):
    job, programs, _ = draw(seed)
    cluster = Cluster(job, programs, seed, version)
    for rank in cluster.ranks:
        end = "runs" if rank.is_running else "frozen" if rank.status is None else rank.status
        groups = " ".join(f"{group.name}={list(group.members)}" for group in rank.groups[1:])
        place = (
            "{}:{} {}".format(*rank.op.frames[0]).rpartition("/")[2] if rank.op.frames else "exit"
        )
        print(f"rank {rank.index} on node{rank.host}: {end}, at {place}", groups)
    outcome = judge(seed, version, folder)
    print(outcome)
    return int(bool(outcome.mistake))


if __name__ == "__main__":
    sys.exit(main())
