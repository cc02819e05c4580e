"""Loading the kernels leaves the process's signal handling as it was."""

from processes import needs_posix, run

pytestmark = needs_posix("sigaction")


def test_faulthandler_outlasts_loading():
    run("""
    import faulthandler, tempfile
    from cuwhere._cpu.loading import loading
    log, seen = tempfile.TemporaryFile(), []
    signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
    faulthandler.register(signal.SIGUSR1, log, chain=True)
    for number in (signal.SIGINT, signal.SIGUSR2):
        faulthandler.register(number, log)

    def each_dumps():
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT):
            before = os.fstat(log.fileno()).st_size
            signal.raise_signal(number)
            assert os.fstat(log.fileno()).st_size > before, number

    check()
    each_dumps()
    with loading():
        each_dumps()
    assert seen == [1, 1]
    """)


def test_system_calls_still_restart_after_loading():
    run("""
    import ctypes
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    check()
    reader, writer = os.pipe()
    threading.Timer(0.5, os.write, (writer, b"x")).start()
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    assert ctypes.CDLL(None).read(reader, ctypes.create_string_buffer(1), 1) == 1
    """)
