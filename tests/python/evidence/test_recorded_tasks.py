"""Where asyncio's tasks wait, as a stall records it."""

import signal
import sys

import pytest
from recorded import events, python_lines

pytestmark = pytest.mark.skipif(
    not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="frames are read under the GIL"
)

# A thread ends the program once the status file has the event.
START = """
import asyncio

def end():
    wait_for(lambda: recorded("tasks", "*.status"))
    os.kill(os.getpid(), 9)

threading.Thread(target=end).start()

async def ask():
    await asyncio.Event().wait()

async def fetch():
    # Only once all the tasks wait, or a stall could find them on their way there.
    asyncio.get_running_loop().call_soon(lambda: hybridlog.setup(log_dir=".", stall_seconds=0.2))
    await ask()
"""
FETCHING = ["await asyncio.Event().wait()", "await ask()"]


def waiting(watched, folder, code):
    watched(START + code + "\nasyncio.run(main())", status=-signal.SIGKILL, timeout=60)
    (event,) = events(folder, "tasks", "*.status")
    assert event in events(folder, "tasks")
    return {task["name"]: python_lines(folder, task["python"]) for task in event["tasks"]}


def test_a_task_that_only_waits_for_other_tasks_is_left_out(watched, tmp_path):
    code = """
async def grouped():
    async with asyncio.TaskGroup() as group:
        group.create_task(limited())

async def limited():
    await asyncio.wait_for(asyncio.create_task(any_of()), 600)

async def any_of():
    await asyncio.wait([asyncio.create_task(direct())])

async def direct():
    await asyncio.create_task(fetch(), name="fetcher")

async def main():
    await asyncio.gather(asyncio.gather(grouped() if hasattr(asyncio, "TaskGroup") else limited()))
"""
    assert waiting(watched, tmp_path, code) == {"fetcher": FETCHING}


def test_a_task_is_followed_through_generators_and_to_a_plain_future(watched, tmp_path):
    code = """
class Reply:
    def __await__(self):
        return fetch().__await__()

async def stream():
    yield await Reply()

async def main():
    future = asyncio.get_running_loop().create_future()
    limited = asyncio.create_task(wait_for_future(future))
    async for _ in stream():
        pass

async def wait_for_future(future):
    await asyncio.wait_for(future, 600)
"""
    assert waiting(watched, tmp_path, code) == {
        "Task-1": [*FETCHING, "yield await Reply()", "async for _ in stream():"],
        "Task-2": ["await asyncio.wait_for(future, 600)"],
    }


def test_of_many_tasks_the_sixteen_rarest_stacks_are_kept(watched, tmp_path):
    code = """
async def idle(depth):
    await (idle(depth - 1) if depth else asyncio.sleep(600))

async def main():
    pool = [asyncio.create_task(idle(number % 20)) for number in range(200)]
    await asyncio.create_task(fetch(), name="fetcher")
"""
    tasks = waiting(watched, tmp_path, code)
    assert (len(tasks), tasks["fetcher"]) == (16, FETCHING)


def test_tasks_leave_the_status_file_with_their_stall_and_nothing_is_kept_alive(watched):
    code = """
        hybridlog.setup(log_dir=".", stall_seconds=0.2)
        import asyncio, gc, weakref
        gc.disable()

        class Batch: ...

        async def step():
            batch = Batch()
            await asyncio.to_thread(wait_for, lambda: recorded("tasks", "*.status"))
            return weakref.ref(batch)

        batch = asyncio.run(step())
        while recorded("tasks", "*.status"):
            hybridlog.set_context(step=time.monotonic())
        print(batch(), gc.isenabled())
    """
    assert watched(code, timeout=60).stdout == "None False\n"


def test_a_garbage_collection_cannot_deadlock_the_listing_of_frames(watched):
    """With sys._current_frames() itself this hangs in CPython 3.11.7."""
    code = """
        import gc
        from hybridlog._evidence import frames

        def call_often():
            while True:
                (lambda: time.sleep(0.0001))()

        for _ in range(4):
            threading.Thread(target=call_often, daemon=True).start()
        for turn in range(1000):
            gc.set_threshold(1 + turn % 20)
            garbage = [threading.local()]
            garbage.append(garbage)
            del garbage
            assert len(frames.innermost()) == 4
            time.sleep(0)
    """
    watched(code, timeout=60)
