import _thread
import os
import stat
import sys
import threading
from pathlib import Path

import pytest

from controller import realtime
from controller.errors import InputError, UprightError
from controller.service import directory
from controller.service.control_socket import listening
from tests.service.running import info, until


def test_only_the_owner_can_reach_the_sockets(stack):
    stack.callback(os.umask, os.umask(0))
    stack.enter_context(listening(info()))
    (controller,) = directory.running()
    paths = [controller.folder, *controller.folder.iterdir()]
    assert {"control", "stop", directory.ACCESS_FILE} < {path.name for path in paths}
    directory.stop_key()
    for path in (*paths, directory.runtime_folder() / "stop-key"):
        assert not Path(path).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.skipif(sys.platform != "linux", reason="priority is asked for on Linux only")
def test_callers_cannot_use_up_real_time_priority(stack, monkeypatch):
    stack.enter_context(listening(info()))
    names = "/proc/self/task/{}/comm".format
    until(lambda: any(path.read_text() == "1/ZMQbg/IO/0\n" for path in Path("/").glob(names("*")[1:])))
    raised = []
    monkeypatch.setattr(
        os, "sched_setscheduler", lambda task, *_: raised.append(Path(names(task)).read_text())
    )
    assert realtime.ask_for_priority()
    assert raised and not [name for name in raised if name.startswith("1/ZMQ")]


@pytest.mark.skipif(sys.platform != "linux", reason="priority is asked for on Linux only")
def test_a_librarys_thread_that_has_no_name_yet_gets_no_priority(monkeypatch):
    nameless, raised, done = [], [], threading.Event()
    _thread.start_new_thread(lambda: nameless.append(threading.get_native_id()) or done.wait(10), ())
    until(lambda: nameless)
    monkeypatch.setattr(os, "sched_setscheduler", lambda task, *_: raised.append(task))
    realtime.ask_for_priority()
    done.set()
    assert threading.get_native_id() in raised and nameless[0] not in raised


def test_a_folder_that_others_control_is_refused(tmp_path, monkeypatch):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    (tmp_path / "link").symlink_to(tmp_path)
    for name in ("open", "link"):
        monkeypatch.setenv("UPRIGHT_RUNTIME_DIR", str(tmp_path / name))
        with pytest.raises(UprightError, match="folder of your own"):
            directory.running()
    monkeypatch.setenv("UPRIGHT_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(UprightError, match="not yours"):
        directory.running()


def test_a_dead_controller_is_forgotten(stack, runtime_folder):
    for end in stack.enter_context(listening(info())):
        end.close()
    assert directory.running() == [] and list(Path(runtime_folder).iterdir()) == []


def test_controllers_are_chosen_by_name_or_process(stack):
    for name, pid in (("belt", 11), ("belt", 12), ("Left", 13)):
        stack.enter_context(listening(info(name, pid)))
    assert directory.only("left").info.pid == 13 and directory.only("12").info.pid == 12
    assert [controller.info.pid for controller in directory.matching("belt")] == [11, 12]
    for choice in (None, "belt", "right"):
        with pytest.raises(InputError, match="process 12"):
            directory.only(choice)
