import threading

from offpac.cli import waits


def test_a_long_job_is_named_once_on_stderr_and_a_short_one_never(capsys, monkeypatch):
    with waits.saying_waits(patience=3600), waits.working("Quick"):
        pass
    assert capsys.readouterr() == ("", "")

    said, note = threading.Semaphore(0), waits.note
    monkeypatch.setattr(waits, "note", lambda line: (note(line), said.release()))
    with waits.saying_waits(patience=0.01), waits.working("Solving"):
        assert said.acquire(timeout=60)
        with waits.working("Reading \x1b[2J.csv"):
            assert said.acquire(timeout=60)
        with waits.working(""):
            assert not said.acquire(timeout=0.05)
        assert not said.acquire(timeout=0.05)
    out, err = capsys.readouterr()
    assert (out, err.splitlines()[0], len(err.splitlines())) == ("", "Solving...", 2)
    assert "\x1b" not in err
