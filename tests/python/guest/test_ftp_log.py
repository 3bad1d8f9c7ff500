"""init_logger() against an FTP server on loopback, which rewrites a file in place and hangs up."""

import logging
import textwrap
import threading

import pytest
from harness import missing


@pytest.fixture
def on_ftp(script, tmp_path):
    """Runs a program with its `url`, and returns the log's messages and the program's stderr."""
    try:
        from pyftpdlib import authorizers, handlers, servers
    except ImportError:
        missing("pyftpdlib")

    class Handler(handlers.FTPHandler):
        authorizer = authorizers.DummyAuthorizer()

    served = tmp_path / "served"
    served.mkdir()
    (served / "run.log").write_text("earlier\n")
    for user, rights in (("user", "elradfmw"), ("no_rename", "elradmw")):
        Handler.authorizer.add_user(user, "secret", str(served), perm=rights)
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    server = servers.FTPServer(("127.0.0.1", 0), Handler)
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.serve_forever(timeout=0.02, blocking=False)
            if (tmp_path / "hang_up").exists():
                for channel in list(server.ioloop.socket_map.values()):
                    if isinstance(channel, Handler):
                        channel.handle_timeout()
                (tmp_path / "hang_up").unlink()
        server.close_all()

    def run(code, user="user", **options):
        url = f"ftp://{user}:secret@127.0.0.1:{server.address[1]}/run.log"
        start = f"log = logging.root\nhybridlog.init_logger(log, {url!r})\n"
        stderr = script(start + textwrap.dedent(code), timeout=60, **options).stderr
        lines = (line.rpartition("]  ")[2] for line in (served / "run.log").read_text().split("\n"))
        return [line for line in lines if line and not line.startswith("Running task")], stderr

    thread = threading.Thread(target=serve)
    thread.start()
    yield run
    stop.set()
    thread.join()


def test_a_process_that_is_killed_in_an_upload_keeps_its_uploaded_lines(on_ftp):
    code = """
        import ftplib
        log.info("uploaded")
        hybridlog.flush()
        begin = ftplib.FTP.transfercmd

        def begin_and_die(ftp, command, rest=None):
            connection = begin(ftp, command, rest)
            if command.startswith("STOR"):
                os.kill(os.getpid(), 9)
            return connection

        ftplib.FTP.transfercmd = begin_and_die
        log.info("on its way")
        hybridlog.flush()
    """
    assert on_ftp(code, status=-9)[0] == ["earlier", "uploaded"]


def test_a_server_that_refuses_to_rename_gets_the_log_and_no_other_file(on_ftp, tmp_path):
    assert on_ftp("log.info('line')", user="no_rename") == (["earlier", "line"], "")
    assert [path.name for path in (tmp_path / "served").iterdir()] == ["run.log"]


def test_uploads_go_on_after_the_server_has_hung_up_on_an_idle_connection(on_ftp):
    code = """
        open("hang_up", "w").close()
        while os.path.exists("hang_up"):
            time.sleep(0.01)
        log.info("later")
    """
    assert on_ftp(code) == (["earlier", "later"], "")
