"""Puts a remark into a sentence or two."""

from datetime import datetime

from hybridlog._runs.diagnosis.remarks import Remark, Topic
from hybridlog._runs.report import describe
from hybridlog._runs.report.describe import at, ended_in, error_words, step_words, who
from hybridlog._runs.stacks.places import Symbols, common_place
from hybridlog._runs.text.humanize import duration, shortened, size

_FIXED: dict[Topic, str] = {
    "not failed yet": "Nothing has failed yet: a long checkpoint or evaluation looks the same.",
    "several aborts": "NCCL's watchdog also aborts the ranks that wait too long for another. With "
    "hybridlog.capture_torch() its message is in the files, and tells the two apart.",
    "no end": "A process leaves no end after SIGKILL (look for the out-of-memory killer in dmesg), "
    "_exit() in native code, or the loss of its host.",
    "uneven work": "Ranks must make the same number of steps. One may have had less data than the "
    "rest.",
    "frozen": "A rank falls silent if it is stopped, as by SIGSTOP or a debugger, if its host "
    "hangs or is lost, or if it is killed and no launcher notices.",
    "several clocks": "Times are those of each host's own clock.",
}


def remark_words(remark: Remark, now: datetime, symbols: Symbols) -> str:
    topic, subjects, others, name, step, raised = remark
    if topic in _FIXED:
        return _FIXED[topic]
    first, ranks = subjects[0], who(subjects)
    process = first.process
    match topic:
        case "may be gone":
            age = duration(now - max(ending.time for ending in subjects))
            run = who(subjects, "still runs", "still run")
            return f"This machine cannot see whether {run}. The last sign of life is {age} old."
        case "silent":
            age = duration(now - max(ending.time for ending in subjects))
            return (
                f"The last sign of life of {ranks} is {age} old, and a live rank gives one every "
                "5 s. If these files were copied from a running job, copy them again."
            )
        case "no stacks":
            return f"A sandbox kept {ranks} from reading any stacks."
        case "no python stacks":
            return f"hybridlog cannot read the Python frames of {ranks}, whose CPython is too new."
        case "may be running":
            return (
                f"This machine cannot see whether {who(subjects, 'is', 'are')} gone: the verdict "
                "rests on the others' ends, and on the files being copied whole."
            )
        case "stuck meanwhile":
            where = at(common_place((one.thread for one in subjects), symbols))
            return f"Before that, {who(others)} had been waiting, and {ranks} had stalled{where}."
        case "may have died":
            return f"Rank {first.rank} left no end, so it may have died there."
        case "rival fault":
            return (
                f"Rank {first.rank} failed {duration(first.time - others[0].time)} later by the "
                "clock of another host. If the clocks differ by more, it was first."
            )
        case "killed meanwhile":
            killed = f"{who(subjects, 'was', 'were')} killed"
            return f"The files cannot tell whether {killed} before or after {who(others)} failed."
        case "hidden timeout":
            return (
                f"These files would lack an error that was caught. If {ranks} exited for a timeout "
                "in a collective, another rank is the cause."
            )
        case "memory":
            free = process.free_memory
            left = "" if free is None else f", of which {size(free)} were free"
            return f"The memory of {ranks} {describe.memory_of(process)}{left}."
        case "launcher's signal":
            return f"The {first.stop} came by way of the launcher; its log may say why."
        case "another's signal":
            return f"Process {first.sender} on {process.host} sent the {first.stop}."
        case "first nan" | "first infinity":
            later = f" {who(others).capitalize()} logged one later." if others else ""
            what = f"{step_words(step)}, as {shortened(name, 60)}"
            value = "NaN" if topic == "first nan" else "infinity"
            return f"The first {value} was logged by {ranks}{what}.{later}"
        case "handled signal":
            return f"{ranks.capitalize()} got {name}{step_words(step)}, and handled it."
        case "thread error" if raised:
            what = error_words(raised.chain[0], step_words(raised.step))
            return f"The thread {raised.thread_name} of {ranks} raised {what}"
        case "caught error" if raised:
            what = error_words(raised.chain[0], step_words(raised.step))
            return f"{ranks.capitalize()} caught {what}"
        case "killed launcher":
            return f"The launching process, {process.pid}, was killed."
        case "failed worker":
            what = ended_in(first, at(common_place([first.thread], symbols)))
            return (
                f"Worker {process.pid}, in the file of {ranks}, {what}; {describe.last_line(first)}"
            )
    raise AssertionError(topic)
