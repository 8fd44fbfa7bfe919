import builtins

from qiskit_qap.support import progress


def test_a_notebook_without_widgets_gets_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    monkeypatch.setattr(progress, "find_spec", lambda name: None)
    monkeypatch.setenv("FORCE_COLOR", "1")
    with progress.progress_bar(True) as show:
        show(0.5, "Half")
    assert capsys.readouterr().err == " 50%  Half\n"
