"""Seeded random programs of `logging` calls and configuration.

    python random_programs.py MODE LIBRARY FIRST_SEED LAST_SEED

runs each in a forked process and a folder of its own, and prints all that each has shown. MODE is
`plain` or `imported`. With `native` some lines are logged through LIBRARY, and `python` is plain
but shows only what the two languages have in common.
"""

import atexit
import contextvars
import ctypes
import io
import logging
import logging.config
import logging.handlers
import os
import queue
import random
import sys
import threading

NAMES = ("", "a", "a.b", "a.b.c", "d")
LEVELS = (0, 10, 20, 30, 40)
FORMATS = ("%(message)s", "%(name)s %(levelname)s %(message)s", "%(threadName)s|%(message)s")
# What differs from run to run. The place does too, where a line can be native.
VARYING = {"created", "msecs", "relativeCreated", "asctime", "thread", "process"}
OF_ANY_LANGUAGE = ("name", "levelno", "levelname", "threadName", "tag")

request = contextvars.ContextVar("request", default=None)


class Collecting(logging.Handler):
    def __init__(self, shown, in_full):
        super().__init__()
        self.shown, self.in_full = shown, in_full

    def emit(self, record):
        keys = vars(record).keys() - VARYING if self.in_full else OF_ANY_LANGUAGE
        # Only the main thread's native records are promised their context.
        context = request.get() if self.in_full or record.threadName == "MainThread" else None
        attributes = {key: getattr(record, key, None) for key in sorted(keys)}
        print(record.getMessage(), attributes, context, file=self.shown)


class Shouting(logging.Formatter):
    def format(self, record):
        return super().format(record).upper()


def tag(record):
    record.tag = len(record.getMessage())
    return True


def mask(record):
    record.msg, record.args = record.getMessage().replace("1", "*"), ()
    return True


FILTERS = (tag, mask, logging.Filter("a.b"), lambda record: record.getMessage()[-1] not in "05")


class Program:
    def __init__(self, seed, log_natively, in_full):
        self.random = random.Random(seed)
        self.log_natively, self.in_full = log_natively, in_full
        self.handlers, self.lists, self.buffers = [], [], []
        self.lines = self.threads = 0

    def pick(self, options):
        return self.random.choice(options)

    def logger(self):
        return logging.getLogger(self.pick(NAMES))

    def buffer(self):
        self.buffers.append(io.StringIO())
        return self.buffers[-1]

    def handler(self):
        if self.handlers and self.random.random() < 0.5:
            return self.pick(self.handlers)
        make = self.pick(
            [
                lambda: logging.StreamHandler(sys.stdout),
                lambda: logging.StreamHandler(self.buffer()),
                lambda: logging.FileHandler(f"{len(self.handlers)}.log", delay=self.pick([0, 1])),
                lambda: Collecting(self.buffer(), self.in_full),
                lambda: logging.handlers.MemoryHandler(
                    3, target=logging.StreamHandler(self.buffer())
                ),
                self.queue_handler,
                logging.NullHandler,
            ]
        )
        self.handlers.append(make())
        return self.handlers[-1]

    def queue_handler(self):
        front = logging.handlers.QueueHandler(queue.Queue())
        listener = logging.handlers.QueueListener(front.queue, logging.StreamHandler(self.buffer()))
        listener.start()
        atexit.register(listener.stop)
        return front

    def log(self):
        self.lines += 1
        logger, level, text = self.logger(), self.pick(LEVELS[1:]), f"line {self.lines}"
        extra = self.pick([None, None, {"rank": 7}, {"step": 1}])
        if self.random.random() < 0.6 and self.log_natively:
            self.log_natively(logger.name.encode(), level, text.encode(), b"k.cpp", 1, b"f")
        else:
            logger.log(level, "line %d", self.lines, extra=extra)

    def print(self):
        # Another thread's native line is written soon after its call, and not before it returns.
        if self.in_full or threading.current_thread() is threading.main_thread():
            print("printed")

    def assign_handlers(self):
        self.lists.append([self.handler()])
        self.logger().handlers = self.lists[-1]

    def on_thread(self):
        self.threads += 1
        thread = threading.Thread(target=self.steps, args=[4], name=f"worker{self.threads}")
        thread.start()
        thread.join()

    def in_context(self):
        def serve():
            request.set(self.lines)
            self.steps(3)

        contextvars.copy_context().run(serve)

    def configure(self):
        handler = {"class": "logging.StreamHandler", "stream": "ext://sys.stdout"}
        logging.config.dictConfig(
            {
                "version": 1,
                "disable_existing_loggers": self.pick([False, False, True]),
                "handlers": {"out": handler},
                "loggers": {self.pick(NAMES): {"handlers": ["out"], "level": "DEBUG"}},
            }
        )

    def steps(self, count):
        pick, logger, handler = self.pick, self.logger, self.handler
        changes = [
            lambda: logger().setLevel(pick(LEVELS)),
            lambda: logger().addHandler(handler()),
            lambda: logger().addHandler(handler()),
            lambda: logger().removeHandler(handler()),
            lambda: logger().handlers.insert(0, handler()),
            lambda: self.lists and pick(self.lists).append(handler()),
            lambda: logger().addFilter(pick(FILTERS)),
            lambda: logger().filters.clear(),
            lambda: setattr(logger(), "propagate", pick([True, False])),
            lambda: setattr(logger(), "disabled", pick([True, False, False])),
            lambda: handler().setLevel(pick(LEVELS)),
            lambda: setattr(handler(), "level", pick(LEVELS)),
            lambda: handler().addFilter(pick(FILTERS)),
            lambda: handler().filters.append(pick(FILTERS)),
            lambda: handler().setFormatter(logging.Formatter(pick(FORMATS))),
            lambda: setattr(handler(), "formatter", Shouting(pick(FORMATS))),
            lambda: handler().flush(),
            lambda: logging.disable(pick([0, 0, 20])),
            lambda: logging.addLevelName(20, pick(["NOTE", "INFO"])),
            lambda: logging.basicConfig(level="DEBUG", stream=sys.stdout, force=pick([0, 1])),
            self.print,
            lambda: self.in_full and print(logger().hasHandlers(), logger().handlers == []),
            lambda: atexit.register(self.log),
            self.assign_handlers,
            self.configure,
            *[self.on_thread, self.in_context] * 2,
        ]
        for _ in range(count):
            (self.log if self.random.random() < 0.55 else pick(changes))()

    def show(self):
        for number, buffer in enumerate(self.buffers):
            print(f"buffer {number}:\n{buffer.getvalue()}")
        for name in sorted(os.listdir()):
            with open(name) as file:
                print(f"{name}:\n{file.read()}")


def main(mode, library, first, last):
    log_natively = None
    if mode in ("imported", "native"):
        import hybridlog  # noqa: F401
    if mode == "native":
        log_natively = ctypes.PyDLL(library).log_at_run_time
    sys.stderr = sys.stdout
    for seed in range(int(first), int(last) + 1):
        print(f"=== seed {seed}", flush=True)
        if os.fork() == 0:
            os.makedirs(f"{mode}/{seed}")
            os.chdir(f"{mode}/{seed}")
            program = Program(seed, log_natively, in_full=mode in ("plain", "imported"))
            atexit.register(program.show)
            logging.root.setLevel("DEBUG")
            program.steps(100)
            return
        print("status", os.wait()[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
